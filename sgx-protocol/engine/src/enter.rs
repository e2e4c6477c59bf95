//! EENTER and ERESUME, up to the enclave's first instruction.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Acquire;

use nestedsgx_abi::call::{Enter, Exit, Outcome};
use nestedsgx_abi::code::Detail;
use sgx_isa::{Enclu, PageType, TcsFlags};
use zerocopy::{IntoBytes, transmute};
use zeroize::Zeroize;

use crate::arch::reg::{RAX, RBP, RBX, RCX, RSP};
use crate::arch::{GprSgx, PAGE_SIZE, Tcs, XsaveArea, is_canonical, is_page_aligned, load, rflags};
use crate::engine::Engine;
use crate::epcm::Pin;
use crate::error::{Result, check};
use crate::exception::{Exception, Obstacle};
use crate::memory::Memory;
use crate::platform::{Context, EpcPage, Platform};
use crate::secinfo::Rights;
use crate::thread::Thread;

/// A fault of the ENCLU itself. It has changed nothing.
struct Refusal(Exception, Detail);

/// Raises #GP unless `condition` holds.
fn require(condition: bool, detail: Detail) -> Result<(), Refusal> {
    condition
        .then_some(())
        .ok_or(Refusal(Exception::GP, detail))
}

/// Raises #GP if the enclave cannot start in this state.
fn require_canonical(context: &Context) -> Result<(), Refusal> {
    let addresses = [context.rip, context.fs_base, context.gs_base];
    require(
        addresses.into_iter().all(is_canonical),
        Detail::ENTER_TARGET,
    )
}

impl<P: Platform> Engine<P> {
    pub(crate) fn enter(&self, cpu: &mut P::Cpu, request: &mut Enter) -> Result {
        self.enter_with(cpu, request, None)
    }

    /// The caller's vector registers are in `mailbox` if there is one, and else the vCPU's own.
    pub(crate) fn enter_with(
        &self,
        cpu: &mut P::Cpu,
        request: &mut Enter,
        mailbox: Option<u64>,
    ) -> Result {
        request.outcome = Outcome::default();
        let caller: Context = transmute!(request.registers);
        // The leaf is in EAX.
        let resume = caller.gpr[RAX] as u32 == Enclu::EResume as u32;
        check(
            resume || caller.gpr[RAX] as u32 == Enclu::EEnter as u32,
            Detail::ENTER_LEAF,
        )?;
        self.with_space(request.space, |space| {
            let memory = Memory {
                engine: self,
                space,
                fault_page: EpcPage(request.fault_page),
            };
            match Thread::start(
                cpu,
                memory,
                EpcPage(request.tcs_page),
                &caller,
                mailbox,
                resume,
            ) {
                Ok(mut thread) => {
                    request.outcome = thread.run(cpu, resume);
                    request.registers = transmute!(thread.context);
                }
                Err(Refusal(exception, detail)) => {
                    request.outcome = exception.outcome(Exit::FAULT);
                    request.head.detail = detail;
                }
            }
            Ok(())
        })
    }
}

impl<'a, P: Platform> Thread<'a, P> {
    fn start(
        cpu: &mut P::Cpu,
        memory: Memory<'a, P>,
        tcs_page: EpcPage,
        caller: &'a Context,
        mailbox: Option<u64>,
        resume: bool,
    ) -> Result<Self, Refusal> {
        let (engine, space) = (memory.engine, memory.space);
        let claim = claim_tcs(&memory, tcs_page, caller)?;
        let tcs: Tcs = load(&engine.platform, tcs_page, 0);
        require(is_page_aligned(tcs.ossa), Detail::TCS_OSSA)?;
        require(
            is_page_aligned(tcs.ofsbase | tcs.ogsbase),
            Detail::TCS_SEGMENT_BASE,
        )?;
        require(
            tcs.flags & !TcsFlags::DBGOPTIN.bits() == 0,
            Detail::TCS_FLAGS,
        )?;
        let enclave = engine.enclaves.get(space.enclave);
        let initialized = enclave.is_ok_and(|slot| slot.value.initialized.load(Acquire));
        require(initialized, Detail::NOT_INITIALIZED)?;
        let enabled = engine.platform.caller_xcr0(cpu);
        require(space.layout.xfrm & !enabled == 0, Detail::ENTER_XCR0)?;

        let frame = if resume {
            require(tcs.cssa > 0, Detail::TCS_NOTHING_TO_RESUME)?;
            tcs.cssa - 1
        } else {
            require(tcs.cssa < tcs.nssa, Detail::TCS_NO_FREE_SSA)?;
            tcs.cssa
        };
        // These sums wrap, as the processor's do. Their results are checked.
        let frame_bytes = space.layout.ssa_frame_bytes;
        let stack = space.layout.base.wrapping_add(tcs.ossa);
        let start = stack.wrapping_add(frame_bytes.wrapping_mul(frame.into()));
        let ssa_first = ssa_page(&memory, start)?;
        let gpr_area = start.wrapping_add(frame_bytes - size_of::<GprSgx>() as u64);
        let ssa_last = (frame_bytes > PAGE_SIZE as u64)
            .then(|| ssa_page(&memory, gpr_area))
            .transpose()?;

        let mut thread = Self {
            memory,
            tcs: claim,
            debugged: tcs.flags & TcsFlags::DBGOPTIN.bits() != 0,
            frame,
            ssa_first,
            ssa_last,
            caller,
            mailbox,
            context: *caller,
        };
        if resume {
            thread.eresume(cpu)?;
        } else {
            thread.eenter(cpu, &tcs)?;
        }
        Ok(thread)
    }

    fn eenter(&mut self, cpu: &mut P::Cpu, tcs: &Tcs) -> Result<(), Refusal> {
        let Memory { engine, space, .. } = self.memory;
        self.context.rflags = self.flags_inside(self.caller.rflags & !rflags::RF);
        let context = &mut self.context;
        context.gpr[RAX] = self.frame.into();
        context.gpr[RCX] = self.caller.rip;
        context.rip = space.layout.base.wrapping_add(tcs.oentry);
        context.fs_base = space.layout.base.wrapping_add(tcs.ofsbase);
        context.gs_base = space.layout.base.wrapping_add(tcs.ogsbase);
        require_canonical(context)?;

        match self.mailbox {
            None => engine.platform.import_vectors(cpu, space.layout.xfrm),
            Some(mailbox) => require(
                engine.import_posted(cpu, mailbox, &space.layout),
                Detail::POSTED_XSAVE,
            )?,
        }
        let stack = [context.gpr[RSP], context.gpr[RBP]];
        let offset = GprSgx::OFFSET + offset_of!(GprSgx, outside_stack);
        engine
            .platform
            .write_epc(self.gpr_page(), offset, stack.as_bytes());
        engine.counters.eenters.count();
        Ok(())
    }

    // Kept apart, so that EENTER does not pay for this stack frame.
    #[inline(never)]
    fn eresume(&mut self, cpu: &mut P::Cpu) -> Result<(), Refusal> {
        let Memory { engine, space, .. } = self.memory;
        // Other threads can write the frame, so only copies are checked and used.
        let saved: GprSgx = load(&engine.platform, self.gpr_page(), GprSgx::OFFSET);
        self.context = Context {
            gpr: saved.gpr,
            rflags: self.flags_inside(saved.rflags),
            rip: saved.rip,
            fs_base: saved.fsbase,
            gs_base: saved.gsbase,
        };
        require_canonical(&self.context)?;

        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..space.layout.xsave_size];
        engine.platform.read_epc(self.ssa_first.page, 0, area);
        let restored = engine
            .platform
            .restore_vectors(cpu, space.layout.xfrm, area);
        area.zeroize();
        require(restored, Detail::SSA_XSAVE)?;

        self.set_cssa(self.frame);
        engine.counters.eresumes.count();
        Ok(())
    }
}

/// Checks that `page` is the TCS at RBX, and takes it.
fn claim_tcs<'a, P: Platform>(
    memory: &Memory<'a, P>,
    page: EpcPage,
    caller: &Context,
) -> Result<Pin<'a>, Refusal> {
    let linear = caller.gpr[RBX];
    let not_a_tcs = |detail| Refusal(forbidden(linear), detail);
    require(is_page_aligned(linear), Detail::ALIGNMENT)?;
    let (epcm, owner) = (&memory.engine.epcm, memory.space.enclave);
    let Some(pin) = epcm.pin(owner, page) else {
        let miss = Exception::page_fault(linear, Rights::WRITE, Obstacle::NotMapped);
        return Err(match epcm.get(owner, page) {
            Some(_) => Refusal(miss, Detail::PAGE_BLOCKED),
            None => not_a_tcs(Detail::PAGE_OWNER),
        });
    };
    require(is_canonical(caller.gpr[RCX]), Detail::ENTER_AEP)?;
    if pin.entry.linear != linear {
        return Err(not_a_tcs(Detail::PAGE_ADDRESS));
    }
    if pin.entry.page_type != PageType::Tcs {
        return Err(not_a_tcs(Detail::PAGE_TYPE));
    }
    if !pin.entry.is_accepted() {
        return Err(not_a_tcs(Detail::PAGE_UNACCEPTED));
    }
    pin.claim_tcs()
        .ok_or(Refusal(Exception::GP, Detail::TCS_BUSY))
}

fn ssa_page<'a, P: Platform>(memory: &Memory<'a, P>, linear: u64) -> Result<Pin<'a>, Refusal> {
    let page = if memory.space.layout.contains(linear) {
        memory.page(linear, Rights::WRITE)
    } else {
        Err(forbidden(linear))
    };
    page.map_err(|exception| Refusal(exception, Detail::SSA_PAGE))
}

/// The fault for a TCS or an SSA frame that is not where it should be.
fn forbidden(linear: u64) -> Exception {
    if is_canonical(linear) {
        Exception::page_fault(linear, Rights::WRITE, Obstacle::Epcm)
    } else {
        Exception::GP
    }
}

//! EENTER and ERESUME, up to the enclave's first instruction.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Acquire;

use nestedsgx_abi::call::{Enter, Exit, Outcome};
use nestedsgx_abi::code::Detail;
use sgx_isa::{Enclu, PageType, TcsFlags};
use zerocopy::{IntoBytes, transmute_mut};
use zeroize::Zeroize;

use crate::arch::reg::{RAX, RBP, RCX, RSP};
use crate::arch::{GprSgx, PAGE_SIZE, Tcs, XsaveArea, is_canonical, is_page_aligned, load, rflags};
use crate::engine::{Engine, Local, ThreadCounters};
use crate::epcm::{Entry, Pin};
use crate::error::{Result, check};
use crate::exception::{Exception, Obstacle};
use crate::memory::Memory;
use crate::platform::{Context, EpcPage, Platform};
use crate::secinfo::Rights;
use crate::table::Handle;
use crate::thread::{Caller, Thread};

/// A fault of the ENCLU itself. It has changed nothing.
struct Refusal(Exception, Detail);

/// Raises #GP unless `condition` holds.
fn require(condition: bool, detail: Detail) -> Result<(), Refusal> {
    condition
        .then_some(())
        .ok_or(Refusal(Exception::GP, detail))
}

/// Raises #GP if the enclave cannot start with this RIP and these segment bases.
fn require_canonical([rip, fs_base, gs_base]: [u64; 3]) -> Result<(), Refusal> {
    require(
        is_canonical(rip) & is_canonical(fs_base) & is_canonical(gs_base),
        Detail::ENTER_TARGET,
    )
}

impl<P: Platform> Engine<P> {
    pub(crate) fn enter(&self, cpu: &mut P::Cpu, request: &mut Enter) -> Result {
        self.enter_with(cpu, request, None)
    }

    /// The caller's vector registers are in `mailbox` if there is one, and else the vCPU's own.
    #[inline(always)]
    pub(crate) fn enter_with(
        &self,
        cpu: &mut P::Cpu,
        request: &mut Enter,
        mailbox: Option<u64>,
    ) -> Result {
        request.outcome = Outcome::default();
        // The leaf is in EAX.
        let leaf = request.registers.rax as u32;
        let resume = leaf == Enclu::EResume as u32;
        check(resume || leaf == Enclu::EEnter as u32, Detail::ENTER_LEAF)?;
        let Local { lease, counters } = self.local(cpu);
        self.with_leased_space(
            lease,
            Handle(request.space),
            #[inline(always)]
            |space| {
                let memory = Memory {
                    engine: self,
                    space,
                    fault_page: EpcPage(request.fault_page),
                };
                if let Err(Refusal(exception, detail)) =
                    Thread::call(cpu, memory, counters, request, mailbox, resume)
                {
                    request.outcome = exception.outcome(Exit::FAULT);
                    request.head.detail = detail;
                }
                Ok(())
            },
        )
    }
}

impl<'a, P: Platform> Thread<'a, P> {
    /// Enters with the registers in `request`, and leaves there those that the caller gets back.
    #[inline(always)]
    fn call(
        cpu: &mut P::Cpu,
        memory: Memory<'a, P>,
        counters: &'a ThreadCounters,
        request: &'a mut Enter,
        mailbox: Option<u64>,
        resume: bool,
    ) -> Result<(), Refusal> {
        let (engine, space) = (memory.engine, memory.space);
        let tcs_page = EpcPage(request.tcs_page);
        let context: &mut Context = transmute_mut!(&mut request.registers);
        let caller = Caller::of(context);
        let claim = claim_tcs(&memory, tcs_page, &caller)?;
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
        let enclave = engine.enclaves.at(space.enclave.index());
        require(enclave.initialized.load(Acquire), Detail::NOT_INITIALIZED)?;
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
        let gpr_area = || start.wrapping_add(frame_bytes - size_of::<GprSgx>() as u64);
        let ssa_last = (frame_bytes > PAGE_SIZE as u64)
            .then(|| ssa_page(&memory, gpr_area()))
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
            context,
            outcome: &mut request.outcome,
            counters,
        };
        if resume {
            return thread.moved().eresume(cpu);
        }
        thread.eenter(cpu, &tcs)?;
        counters.eenters.count();
        thread.run_from_eenter(cpu);
        Ok(())
    }

    #[inline(always)]
    fn eenter(&mut self, cpu: &mut P::Cpu, tcs: &Tcs) -> Result<(), Refusal> {
        let Memory { engine, space, .. } = self.memory;
        let targets = [tcs.oentry, tcs.ofsbase, tcs.ogsbase];
        let targets = targets.map(|offset| space.layout.base.wrapping_add(offset));
        require_canonical(targets)?;
        match self.mailbox {
            None => engine.platform.import_vectors(cpu, space.layout.xfrm),
            Some(mailbox) => require(
                engine.import_posted(cpu, mailbox, &space.layout),
                Detail::POSTED_XSAVE,
            )?,
        }

        self.context.rflags = self.flags_inside(self.caller.rflags & !rflags::RF);
        let context = &mut *self.context;
        context.gpr[RAX] = self.frame.into();
        context.gpr[RCX] = context.rip;
        [context.rip, context.fs_base, context.gs_base] = targets;
        let stack = [context.gpr[RSP], context.gpr[RBP]];
        let offset = GprSgx::OFFSET + offset_of!(GprSgx, outside_stack);
        engine
            .platform
            .write_epc(self.gpr_page(), offset, stack.as_bytes());
        Ok(())
    }

    // Kept apart, so that EENTER does not pay for this stack frame.
    #[inline(never)]
    fn eresume(mut self, cpu: &mut P::Cpu) -> Result<(), Refusal> {
        let Memory { engine, space, .. } = self.memory;
        // Other threads can write the frame, so only copies are checked and used.
        let saved: GprSgx = load(&engine.platform, self.gpr_page(), GprSgx::OFFSET);
        require_canonical([saved.rip, saved.fsbase, saved.gsbase])?;

        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..space.layout.xsave_size];
        engine.platform.read_epc(self.ssa_first.page, 0, area);
        let restored = engine
            .platform
            .restore_vectors(cpu, space.layout.xfrm, area);
        area.zeroize();
        require(restored, Detail::SSA_XSAVE)?;

        // Only now: after a refusal, these registers go back to the guest.
        *self.context = Context {
            gpr: saved.gpr,
            rflags: self.flags_inside(saved.rflags),
            rip: saved.rip,
            fs_base: saved.fsbase,
            gs_base: saved.gsbase,
        };
        self.set_cssa(self.frame);
        self.counters.eresumes.count();
        let event = self.next_event(cpu);
        self.run_from(cpu, event);
        Ok(())
    }
}

/// Checks that `page` is the TCS at RBX, and takes it.
#[inline(always)]
fn claim_tcs<'a, P: Platform>(
    memory: &Memory<'a, P>,
    page: EpcPage,
    caller: &Caller,
) -> Result<Pin<'a>, Refusal> {
    let (epcm, owner) = (&memory.engine.epcm, memory.space.enclave);
    require(is_page_aligned(caller.tcs), Detail::ALIGNMENT)?;
    let pin = (epcm.pin(owner, page, PageType::Tcs, caller.tcs, Rights::NONE))
        .filter(|_| is_canonical(caller.aep))
        .ok_or_else(|| refuse_tcs(epcm.get(owner, page), caller.tcs, caller.aep))?;
    pin.claim_tcs()
        .ok_or(Refusal(Exception::GP, Detail::TCS_BUSY))
}

/// The first check, in Intel's order, that keeps a thread from the TCS at `linear`.
#[cold]
fn refuse_tcs(entry: Option<Entry>, linear: u64, aep: u64) -> Refusal {
    let miss = Exception::page_fault(linear, Rights::WRITE, Obstacle::NotMapped);
    let not_a_tcs = |detail| Refusal(forbidden(linear), detail);
    match entry {
        None => not_a_tcs(Detail::PAGE_OWNER),
        Some(entry) if entry.blocked || entry.untracked => Refusal(miss, Detail::PAGE_BLOCKED),
        Some(_) if !is_canonical(aep) => Refusal(Exception::GP, Detail::ENTER_AEP),
        Some(entry) if entry.linear != linear => not_a_tcs(Detail::PAGE_ADDRESS),
        Some(entry) if entry.page_type != PageType::Tcs => not_a_tcs(Detail::PAGE_TYPE),
        Some(entry) if !entry.is_accepted() => not_a_tcs(Detail::PAGE_UNACCEPTED),
        // It has become usable just now, and the driver tries again.
        Some(_) => Refusal(miss, Detail::PAGE_BLOCKED),
    }
}

#[inline(always)]
fn ssa_page<'a, P: Platform>(memory: &Memory<'a, P>, linear: u64) -> Result<Pin<'a>, Refusal> {
    memory.pin(linear, Rights::WRITE).ok_or_else(|| {
        let exception = if memory.space.layout.contains(linear) {
            memory.fault(linear, Rights::WRITE)
        } else {
            forbidden(linear)
        };
        Refusal(exception, Detail::SSA_PAGE)
    })
}

/// The fault for a TCS or an SSA frame that is not where it should be.
fn forbidden(linear: u64) -> Exception {
    if is_canonical(linear) {
        Exception::page_fault(linear, Rights::WRITE, Obstacle::Epcm)
    } else {
        Exception::GP
    }
}

//! A thread inside an enclave: turns what an AMD processor raises into what SGX does.

use core::mem::offset_of;
use core::ops::ControlFlow::{self, Break, Continue};

use nestedsgx_abi::call::{Exit, Outcome};
use nestedsgx_abi::code::SgxError;
use sgx_isa::Enclu;
use zerocopy::IntoBytes;

use crate::arch::reg::{RAX, RBX, RCX};
use crate::arch::{Tcs, is_canonical, rflags};
use crate::engine::ThreadCounters;
use crate::epcm::Pin;
use crate::exception::{Exception, Obstacle, vector};
use crate::memory::Memory;
use crate::platform::{Context, ENCLU, EpcPage, Event, Platform};
use crate::scrub::scrubbed;
use crate::secinfo::Rights;

const INT3: u8 = 0xcc;
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// The exit code of a #VC for a page that is not validated.
const VC_NOT_VALIDATED: u64 = 0x404;

/// What an exit needs of the registers at the ENCLU that entered.
pub struct Caller {
    /// RBX.
    pub tcs: u64,
    /// RCX.
    pub aep: u64,
    pub rflags: u64,
    pub fs_base: u64,
    pub gs_base: u64,
}

impl Caller {
    pub fn of(context: &Context) -> Self {
        Self {
            tcs: context.gpr[RBX],
            aep: context.gpr[RCX],
            rflags: context.rflags,
            fs_base: context.fs_base,
            gs_base: context.gs_base,
        }
    }
}

pub struct Thread<'a, P: Platform> {
    pub memory: Memory<'a, P>,
    pub tcs: Pin<'a>,
    /// Whether a debugger has set the TCS's DBGOPTIN, which lets INT3 and TF work.
    pub debugged: bool,
    /// The SSA frame that an AEX would fill, its first page, and its last if that is another.
    pub frame: u32,
    pub ssa_first: Pin<'a>,
    pub ssa_last: Option<Pin<'a>>,
    pub caller: Caller,
    /// Where the caller's vector registers are, if it is on another vCPU.
    pub mailbox: Option<u64>,
    /// The enclave's registers; before the entry and after the exit, the caller's.
    pub context: &'a mut Context,
    /// Zeros until the exit.
    pub outcome: &'a mut Outcome,
    pub counters: &'a ThreadCounters,
}

/// How far an ENCLU leaf came.
pub enum Progress {
    Done,
    /// It has changed nothing, and must run again once the guest has had its turn.
    Later,
}

/// Why a thread leaves.
enum Stop {
    Eexit,
    Tick,
    Exception(Exception),
}

impl<P: Platform> Thread<'_, P> {
    /// Runs a thread that has done EENTER until it exits. An EEXIT at its first trap is all that
    /// most calls need, so everything else is kept apart.
    #[inline(always)]
    pub fn run_from_eenter(mut self, cpu: &mut P::Cpu) {
        // A single step over EENTER ends here; one over ERESUME includes an instruction.
        if self.is_stepping() {
            return (self.moved()).stop(cpu, Stop::Exception(Exception::DB));
        }
        match self.next_event(cpu) {
            Event::Enclu if self.is_eexit() => self.eexit(cpu),
            event => self.moved().run_from(cpu, event),
        }
    }

    /// A function that is not inlined takes its thread in memory. If it gets this copy, the original
    /// can stay in registers on the paths that do not call it.
    #[inline(always)]
    pub fn moved(self) -> Self {
        Self {
            // Otherwise the compiler would see that it is a copy, and make none.
            frame: core::hint::black_box(self.frame),
            ..self
        }
    }

    /// Handles `event` and those that follow it, until the thread exits in whichever way.
    #[inline(never)]
    pub fn run_from(mut self, cpu: &mut P::Cpu, mut event: Event) {
        let stop = loop {
            match self.handle(cpu, event) {
                Ok(Continue(())) if self.memory.engine.platform.tick_elapsed(cpu) => {
                    break Stop::Tick;
                }
                Ok(Continue(())) => event = self.next_event(cpu),
                Ok(Break(stop)) => break stop,
                Err(exception) => break Stop::Exception(exception),
            }
        };
        self.stop(cpu, stop)
    }

    #[inline(always)]
    pub fn next_event(&mut self, cpu: &mut P::Cpu) -> Event {
        let Memory { engine, space, .. } = self.memory;
        (engine.platform).run(cpu, &space.tables, space.enclave.0, self.context)
    }

    #[inline(never)]
    fn stop(mut self, cpu: &mut P::Cpu, stop: Stop) {
        match stop {
            Stop::Eexit => self.eexit(cpu),
            Stop::Tick => {
                self.aex(cpu, None);
                self.counters.tick_exits.count();
                self.outcome.exit = Exit::INTERRUPT;
            }
            Stop::Exception(exception) => {
                self.aex(cpu, Some(exception));
                self.counters.exception_exits.count();
                *self.outcome = exception.outcome(Exit::EXCEPTION);
            }
        }
    }

    /// Whether an ENCLU with the present registers leaves the enclave.
    fn is_eexit(&self) -> bool {
        self.context.gpr[RAX] as u32 == Enclu::EExit as u32 && is_canonical(self.context.gpr[RBX])
    }

    fn handle(&mut self, cpu: &mut P::Cpu, event: Event) -> Result<ControlFlow<Stop>, Exception> {
        let (vector, error_code, address) = match event {
            Event::Tick => return Ok(Break(Stop::Tick)),
            Event::Enclu => return self.enclu(cpu),
            Event::Exception {
                vector,
                error_code,
                address,
            } => (vector, error_code, address),
        };
        Err(match vector {
            vector::UD if self.memory.is_code(self.context.rip, ENCLU)? => return self.enclu(cpu),
            vector::GP => self.explain_gp(error_code as u32)?,
            vector::PF => self
                .memory
                .fault(address, Exception::attempted(error_code as u32)),
            // On SGX, POPF cannot set TF unless a debugger has opted in.
            vector::DB if !self.debugged && self.context.rflags & rflags::TF != 0 => {
                self.context.rflags &= !rflags::TF;
                return Ok(Continue(()));
            }
            // The trap has passed the instruction, which is INT3 or INT 3.
            vector::BP => {
                let last = self.context.rip.wrapping_sub(1);
                let is_int_n = matches!(self.memory.fetch(last), Ok(0x03));
                if self.debugged && !is_int_n {
                    return Err(Exception::BP);
                }
                self.context.rip = last.wrapping_sub(is_int_n.into());
                Exception::UD
            }
            // Mapping the page again would not mend it, so the fault is final.
            vector::VC if error_code == VC_NOT_VALIDATED => {
                Exception::page_fault(address, Rights::READ, Obstacle::Epcm)
            }
            // The host's intercepts, such as CPUID: never emulated or forwarded.
            vector::VC => Exception::UD,
            _ => Exception::new(vector, error_code as u32),
        })
    }

    /// What SGX raises for the instruction that gave a #GP here.
    fn explain_gp(&mut self, error_code: u32) -> Result<Exception, Exception> {
        for index in 0..MAX_INSTRUCTION_BYTES {
            match self.memory.fetch(self.context.rip.wrapping_add(index))? {
                // Prefixes: segments, REX, sizes and repetition.
                0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3 => {}
                INT3 if self.debugged => {
                    self.retire(index + 1);
                    return Ok(Exception::BP);
                }
                // INS and OUTS; INT3 and INT n; IN and OUT.
                0x6c..=0x6f | 0xcc | 0xcd | 0xe4..=0xe7 | 0xec..=0xef => return Ok(Exception::UD),
                _ => break,
            }
        }
        Ok(Exception::new(vector::GP, error_code))
    }

    /// A leaf that faults leaves RIP on the ENCLU and the registers as they were.
    fn enclu(&mut self, cpu: &mut P::Cpu) -> Result<ControlFlow<Stop>, Exception> {
        let progress = match Enclu::try_from(self.context.gpr[RAX] as u32) {
            _ if self.is_eexit() => return Ok(Break(Stop::Eexit)),
            Ok(Enclu::EReport) => scrubbed(|| self.ereport()).map(|()| Progress::Done)?,
            Ok(Enclu::EGetkey) => scrubbed(|| self.egetkey(cpu))?,
            Ok(Enclu::EAccept) => self.locked(cpu, Self::eaccept)?,
            Ok(Enclu::EModpe) => self.locked(cpu, Self::emodpe)?,
            Ok(Enclu::EAcceptcopy) => scrubbed(|| self.locked(cpu, Self::eacceptcopy))?,
            _ => return Err(Exception::GP),
        };
        if let Progress::Later = progress {
            // RIP stays on the ENCLU, so ERESUME runs it again.
            return Ok(Break(Stop::Tick));
        }
        self.retire(ENCLU.len() as u64);
        if self.is_stepping() {
            return Err(Exception::DB);
        }
        Ok(Continue(()))
    }

    /// Runs a leaf under the enclave's lock, unless the tick comes first.
    fn locked(
        &mut self,
        cpu: &mut P::Cpu,
        leaf: fn(&mut Self) -> Result<(), Exception>,
    ) -> Result<Progress, Exception> {
        let Memory { engine, space, .. } = self.memory;
        match engine.lock_enclave(cpu, space.enclave) {
            Ok(_lock) => leaf(self).map(|()| Progress::Done),
            Err(_) => Ok(Progress::Later),
        }
    }

    /// Moves on from an instruction of `length` bytes that the engine has carried out.
    fn retire(&mut self, length: u64) {
        self.context.rip += length;
        self.context.rflags &= !rflags::RF;
    }

    /// Returns a leaf's code in RAX, with ZF set for an error.
    pub fn set_result(&mut self, code: SgxError) {
        self.context.gpr[RAX] = code.0.into();
        self.context.rflags &= !rflags::STATUS;
        if code != SgxError::NONE {
            self.context.rflags |= rflags::ZF;
        }
    }

    /// As on SGX, it is for the enclave to clear its registers first.
    #[inline(always)]
    fn eexit(self, cpu: &mut P::Cpu) {
        self.context.rflags = self.flags_outside(self.context.rflags & !rflags::RF);
        let context = &mut *self.context;
        context.rip = context.gpr[RBX];
        context.gpr[RCX] = self.caller.aep;
        context.fs_base = self.caller.fs_base;
        context.gs_base = self.caller.gs_base;
        let Memory { engine, space, .. } = self.memory;
        match self.mailbox {
            None => engine.platform.export_vectors(cpu),
            Some(mailbox) => engine.export_posted(cpu, mailbox, &space.layout),
        }
        self.counters.eexits.count();
        self.outcome.exit = Exit::EEXIT;
    }

    fn is_stepping(&self) -> bool {
        self.debugged && self.context.rflags & rflags::TF != 0
    }

    /// TF, if it passes into and out of the enclave.
    fn passed_trap_flag(&self) -> u64 {
        if self.debugged { rflags::TF } else { 0 }
    }

    /// RFLAGS at entry, given flags from the caller or an SSA frame.
    pub fn flags_inside(&self, flags: u64) -> u64 {
        rflags::inside(flags) | self.caller.rflags & self.passed_trap_flag()
    }

    /// RFLAGS as the caller gets it back, given the enclave's.
    pub fn flags_outside(&self, flags: u64) -> u64 {
        let trap = self.passed_trap_flag();
        rflags::outside(self.caller.rflags & !trap, flags) | flags & trap
    }

    /// The page of the SSA frame that holds the general registers.
    pub fn gpr_page(&self) -> EpcPage {
        self.ssa_last.as_ref().unwrap_or(&self.ssa_first).page
    }

    pub fn set_cssa(&self, cssa: u32) {
        let platform = &self.memory.engine.platform;
        platform.write_epc(self.tcs.page, offset_of!(Tcs, cssa), cssa.as_bytes());
    }
}

//! A thread inside an enclave: turns what an AMD processor raises into what SGX does.

use core::mem::offset_of;
use core::ops::ControlFlow::{self, Break, Continue};

use nestedsgx_abi::call::{Exit, Outcome};
use sgx_isa::Enclu;
use zerocopy::IntoBytes;

use crate::arch::reg::{RAX, RBX, RCX};
use crate::arch::{Tcs, is_canonical, rflags};
use crate::egetkey::Progress;
use crate::epcm::{Rights, TcsClaim};
use crate::exception::{Exception, Obstacle, vector};
use crate::memory::Memory;
use crate::platform::{Context, EpcPage, Event, Platform};

const ENCLU: [u8; 3] = [0x0f, 0x01, 0xd7];
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// The exit code of a #VC for a page that is not validated.
const VC_NOT_VALIDATED: u64 = 0x404;

pub struct Thread<'a, P: Platform> {
    pub memory: Memory<'a, P>,
    pub tcs: TcsClaim<'a>,
    /// The SSA frame that an AEX would fill, and its first and last pages.
    pub frame: u32,
    pub xsave_page: EpcPage,
    pub gpr_page: EpcPage,
    /// The registers at the ENCLU that entered.
    pub caller: &'a Context,
    /// The enclave's registers; after [`Thread::run`], the caller's.
    pub context: Context,
}

/// Why a thread leaves.
enum Stop {
    Eexit,
    Tick,
    Exception(Exception),
}

impl<P: Platform> Thread<'_, P> {
    /// Runs the enclave until it exits, in whichever way.
    pub fn run(&mut self, cpu: &mut P::Cpu) -> Outcome {
        let Memory { engine, space, .. } = self.memory;
        let stop = loop {
            let event = engine
                .platform
                .run(cpu, &space.tables, space.enclave.0, &mut self.context);
            match self.handle(cpu, event) {
                Ok(Continue(())) if engine.platform.tick_elapsed(cpu) => break Stop::Tick,
                Ok(Continue(())) => {}
                Ok(Break(stop)) => break stop,
                Err(exception) => break Stop::Exception(exception),
            }
        };
        let plain = |exit| Outcome {
            exit,
            ..Outcome::default()
        };
        match stop {
            Stop::Eexit => {
                self.eexit(cpu);
                engine.counters.eexits.count();
                plain(Exit::EEXIT)
            }
            Stop::Tick => {
                self.aex(cpu, None);
                engine.counters.tick_exits.count();
                plain(Exit::INTERRUPT)
            }
            Stop::Exception(exception) => {
                self.aex(cpu, Some(exception));
                engine.counters.exception_exits.count();
                exception.outcome(Exit::EXCEPTION)
            }
        }
    }

    fn handle(&mut self, cpu: &mut P::Cpu, event: Event) -> Result<ControlFlow<Stop>, Exception> {
        let Event::Exception {
            vector,
            error_code,
            address,
        } = event
        else {
            return Ok(Break(Stop::Tick));
        };
        Err(match vector {
            vector::UD if self.memory.is_code(self.context.rip, ENCLU)? => return self.enclu(cpu),
            vector::GP if self.at_illegal_instruction()? => Exception::UD,
            vector::PF => self
                .memory
                .fault(address, Exception::attempted(error_code as u32)),
            // On SGX, POPF cannot set TF unless a debugger has opted in.
            vector::DB if self.context.rflags & rflags::TF != 0 => {
                self.context.rflags &= !rflags::TF;
                return Ok(Continue(()));
            }
            // Without that opt-in, INT3 is illegal too. The trap has passed it.
            vector::BP => {
                let last = self.context.rip.wrapping_sub(1);
                let is_int_n = matches!(self.memory.fetch(last), Ok(0x03));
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

    /// Whether a #GP came from an instruction for which SGX raises #UD.
    fn at_illegal_instruction(&self) -> Result<bool, Exception> {
        for index in 0..MAX_INSTRUCTION_BYTES {
            match self.memory.fetch(self.context.rip.wrapping_add(index))? {
                // Prefixes: segments, REX, sizes and repetition.
                0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3 => {}
                // INS and OUTS; INT3 and INT n; IN and OUT.
                0x6c..=0x6f | 0xcc | 0xcd | 0xe4..=0xe7 | 0xec..=0xef => return Ok(true),
                _ => break,
            }
        }
        Ok(false)
    }

    /// A leaf that faults leaves RIP on the ENCLU and the registers as they were.
    fn enclu(&mut self, cpu: &mut P::Cpu) -> Result<ControlFlow<Stop>, Exception> {
        match Enclu::try_from(self.context.gpr[RAX] as u32) {
            Ok(Enclu::EExit) if is_canonical(self.context.gpr[RBX]) => {
                return Ok(Break(Stop::Eexit));
            }
            Ok(Enclu::EReport) => self.ereport()?,
            Ok(Enclu::EGetkey) => match self.egetkey(cpu)? {
                Progress::Done => {}
                // RIP stays on the ENCLU, so ERESUME runs it again.
                Progress::Later => return Ok(Break(Stop::Tick)),
            },
            _ => return Err(Exception::GP),
        }
        self.context.rip += ENCLU.len() as u64;
        self.context.rflags &= !rflags::RF;
        Ok(Continue(()))
    }

    /// As on SGX, it is for the enclave to clear its registers first.
    fn eexit(&mut self, cpu: &mut P::Cpu) {
        let context = &mut self.context;
        context.rip = context.gpr[RBX];
        context.gpr[RCX] = self.caller.gpr[RCX];
        context.rflags = rflags::outside(self.caller.rflags, context.rflags & !rflags::RF);
        context.fs_base = self.caller.fs_base;
        context.gs_base = self.caller.gs_base;
        self.memory.engine.platform.export_vectors(cpu);
    }

    pub fn set_cssa(&self, cssa: u32) {
        let platform = &self.memory.engine.platform;
        platform.write_epc(self.tcs.page, offset_of!(Tcs, cssa), cssa.as_bytes());
    }
}

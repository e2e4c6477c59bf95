//! The asynchronous exit: saves a thread's state where only the enclave can see it.

use core::mem::offset_of;

use sgx_isa::Enclu;
use zerocopy::IntoBytes;
use zeroize::Zeroize;

use crate::arch::reg::{RAX, RBP, RBX, RCX, RSP};
use crate::arch::{ExInfo, GprSgx, PAGE_SIZE, XsaveArea, load, rflags};
use crate::exception::{Exception, vector};
use crate::platform::{Context, Platform};
use crate::thread::Thread;

const EXITINFO_VALID: u32 = 1 << 31;
const EXITINFO_HARDWARE_EXCEPTION: u32 = 3 << 8;
const EXITINFO_SOFTWARE_EXCEPTION: u32 = 6 << 8;

impl<P: Platform> Thread<'_, P> {
    pub fn aex(&mut self, cpu: &mut P::Cpu, exception: Option<Exception>) {
        let platform = &self.memory.engine.platform;
        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..self.memory.space.layout.xsave_size];
        platform.save_vectors(cpu, area);
        platform.write_epc(self.ssa_first.page, 0, area);
        area.zeroize();

        // The enclave may have moved this since EENTER, to make room for an OCALL.
        let offset = GprSgx::OFFSET + offset_of!(GprSgx, outside_stack);
        let outside_stack: [u64; 2] = load(platform, self.gpr_page(), offset);
        let saved = GprSgx {
            gpr: self.context.gpr,
            rflags: self.context.rflags & !rflags::TF,
            rip: self.context.rip,
            outside_stack,
            exitinfo: exception.map_or(0, |exception| self.tell_enclave(exception)),
            reserved: 0,
            fsbase: self.context.fs_base,
            gsbase: self.context.gs_base,
        };
        platform.write_epc(self.gpr_page(), GprSgx::OFFSET, saved.as_bytes());
        // The frame is below NSSA, or below an earlier CSSA: this cannot overflow.
        self.set_cssa(self.frame + 1);

        let mut gpr = [0; 16];
        gpr[RAX] = Enclu::EResume as u64;
        gpr[RBX] = self.caller.tcs;
        gpr[RCX] = self.caller.aep;
        [gpr[RSP], gpr[RBP]] = outside_stack;
        let flags = self.context.rflags & !(rflags::STATUS | rflags::RF);
        *self.context = Context {
            gpr,
            rflags: self.flags_outside(flags),
            rip: self.caller.aep,
            fs_base: self.caller.fs_base,
            gs_base: self.caller.gs_base,
        };
    }

    /// Writes EXINFO if it applies, and returns EXITINFO.
    fn tell_enclave(&self, exception: Exception) -> u32 {
        use vector::{AC, BP, BR, DB, DE, GP, MF, PF, UD, XM};
        match exception.vector {
            BP => return EXITINFO_VALID | EXITINFO_SOFTWARE_EXCEPTION | u32::from(BP),
            DE | DB | BR | UD | MF | AC | XM => {}
            GP | PF if self.memory.space.layout.exinfo => {
                let exinfo = ExInfo {
                    maddr: exception.address,
                    errcd: exception.error_code,
                    reserved: 0,
                };
                let platform = &self.memory.engine.platform;
                platform.write_epc(self.gpr_page(), ExInfo::OFFSET, exinfo.as_bytes());
            }
            _ => return 0,
        }
        EXITINFO_VALID | EXITINFO_HARDWARE_EXCEPTION | u32::from(exception.vector)
    }
}

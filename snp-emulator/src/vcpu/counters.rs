//! The counters as the guest reads them: a VMMCALL from any ring, with a key in RAX.

use core::arch::asm;

use super::Vcpu;
use crate::stats;

const COUNTS_KEY: u64 = u64::from_le_bytes(*b"counts\0\0");
/// Callers with the first key expect every register that it does not fill to stay as it was.
const BARRIERS_KEY: u64 = u64::from_le_bytes(*b"barriers");

/// Whether the TSC advances by one for each instruction, as under QEMU's `-icount shift=0`.
fn tsc_counts_instructions() -> bool {
    let elapsed: u32;
    // SAFETY: the instructions change only the registers that are named.
    unsafe {
        asm!("rdtsc", "mov ecx, eax", "rdtsc", "sub eax, ecx",
            out("eax") elapsed, out("ecx") _, out("edx") _, options(nomem, nostack));
    }
    elapsed == 2
}

impl Vcpu {
    /// Whether the VMMCALL that caused this exit asks for the counters.
    pub(super) fn asks_for_counters(&mut self) -> bool {
        matches!(self.state().rax, COUNTS_KEY | BARRIERS_KEY)
    }

    /// Completes such a VMMCALL.
    pub(super) fn give_counters(&mut self) {
        self.skip(3);
        if self.state().rax == BARRIERS_KEY {
            self.state().rax = stats::BARRIERS.get();
            return;
        }
        let counted = tsc_counts_instructions();
        let state = self.state();
        state.rax = counted.into();
        state.rcx = stats::VMPL_SWITCHES.get();
        state.rdx = stats::HOST_EXITS.get();
        state.rsi = stats::TICKS.get();
        [state.r8, state.r9, state.r10_to_r15[0], state.r10_to_r15[1]] = stats::INSTRUCTIONS
            .each_ref()
            .map(|level| if counted { level.get() } else { 0 });
    }
}

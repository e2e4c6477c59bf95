//! The counters as the guest reads them: a VMMCALL from any ring, with a key in RAX.

use core::arch::asm;

use super::Vcpu;
use crate::stats;

/// "counts" in ASCII.
const KEY: u64 = 0x7374_6E75_6F63;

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
        self.state().rax == KEY
    }

    /// Completes such a VMMCALL.
    pub(super) fn give_counters(&mut self) {
        let counted = tsc_counts_instructions();
        let state = self.state();
        state.rax = counted.into();
        state.rcx = stats::VMPL_SWITCHES.get();
        state.rdx = stats::HOST_EXITS.get();
        state.rsi = stats::TICKS.get();
        [state.r8, state.r9, state.r10_to_r15[0], state.r10_to_r15[1]] = stats::INSTRUCTIONS
            .each_ref()
            .map(|level| if counted { level.get() } else { 0 });
        self.skip(3);
    }
}

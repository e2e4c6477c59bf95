//! The emulator's counters, and the barrier that only they can show.

use core::arch::asm;

use svsm_machine::{Cpu, launch};
use x86_64::registers::model_specific::Msr;

/// The counts of VMPL switches and of host exits.
fn counts() -> (u64, u64) {
    const KEY: u64 = u64::from_le_bytes(*b"counts\0\0");
    let (switches, exits);
    // SAFETY: the emulator changes only registers that a call may change.
    unsafe {
        asm!("vmmcall", in("rax") KEY, lateout("rcx") switches, lateout("rdx") exits, clobber_abi("C"));
    }
    (switches, exits)
}

/// The changes of the running level, on all vCPUs.
pub fn switches() -> u64 {
    counts().0
}

/// The exits that hardware would take too. A HLT is one.
pub fn host_exits() -> u64 {
    counts().1
}

fn barriers() -> u64 {
    let mut value = u64::from_le_bytes(*b"barriers");
    // SAFETY: the emulator changes only RAX.
    unsafe { asm!("vmmcall", inout("rax") value) };
    value
}

/// No other vCPU may be running, and no tick armed.
pub fn probe(cpu: &mut Cpu) {
    const MSR_PRED_CMD: u32 = 0x49;
    let offered = launch::cpuid().get(0x8000_0008, 0).ebx & 1 << 12 != 0;
    saw!(cpu, "IBPB is offered", offered);

    let before = (barriers(), host_exits());
    for command in [1, 0, 1, 1] {
        // SAFETY: the barrier changes no architectural state.
        unsafe { Msr::new(MSR_PRED_CMD).write(command) };
    }
    let added = (barriers() - before.0, host_exits() - before.1);
    saw!(cpu, "barriers and host exits", added);
}

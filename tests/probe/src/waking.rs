//! Starting a lower level on a vCPU whose VMPL0 has halted.

use core::arch::asm;

use snp::ghcb::{ApOperation, ApRequest};
use snp::vmsa::SevFeatures;
use spin::Once;
use svsm_machine::{Cpu, host};

use crate::levels;

static MAY_HALT: Once = Once::new();
static WOKEN: Once<bool> = Once::new();

/// The emulator's count, which a HLT adds to.
fn host_exits() -> u64 {
    const COUNTERS: u64 = u64::from_le_bytes(*b"counts\0\0");
    let exits;
    // SAFETY: the emulator changes only registers that a call may change.
    unsafe { asm!("vmmcall", in("rax") COUNTERS, lateout("rdx") exits, clobber_abi("C")) };
    exits
}

pub fn probe(cpu: &mut Cpu) {
    let request = ApRequest {
        apic_id: cpu.ghcb.apic_ids().last().unwrap(),
        vmpl: 2,
        operation: ApOperation::Create,
    };
    let before = host_exits();
    MAY_HALT.call_once(|| ());
    while host_exits() == before {}
    // If this VMSA runs first, it stops the VM.
    (cpu.ghcb).create_ap(request, levels::vmsa(2).address(), SevFeatures::SNP);
    saw!(cpu, "VMPL0 wakes before a new VMPL2", WOKEN.wait());
}

pub fn second_cpu() -> ! {
    MAY_HALT.wait();
    host::halt();
    WOKEN.call_once(|| true);
    loop {
        core::hint::spin_loop();
    }
}

//! Starting a lower level on a vCPU whose VMPL0 has halted.

use snp::ghcb::{ApOperation, ApRequest};
use snp::vmsa::SevFeatures;
use spin::Once;
use svsm_machine::{Cpu, host};

use crate::counters::host_exits;
use crate::levels;

static MAY_HALT: Once = Once::new();
static WOKEN: Once<bool> = Once::new();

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

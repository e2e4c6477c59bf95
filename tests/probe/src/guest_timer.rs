//! The timer of the real APIC, when it expires while VMPL0 runs.

use snp::vmsa::Vmsa;
use svsm_machine::{Cpu, host};

use crate::delivery::{self, VECTOR, VMSA, read_apic, write_apic};
use crate::levels;

const EOI: u64 = 0xB0;
const IRR: u64 = 0x200;
const LVT_TIMER: u64 = 0x320;
const INITIAL_COUNT: u64 = 0x380;

/// Runs VMPL1 for a moment, and returns how many interrupts it took.
fn visit() -> u64 {
    let count = || VMSA.read::<Vmsa>().unwrap().rbx;
    let before = count();
    host::run_vmpl(1);
    count() - before
}

pub fn probe(cpu: &mut Cpu) {
    levels::run(cpu, VMSA, &delivery::prepare());
    write_apic(LVT_TIMER, VECTOR.into());
    // If QEMU's thread is descheduled during a visit, the host's tick is an exit too. So this
    // reports the latest delivery of several.
    let rounds = (0..20).map(|_| {
        write_apic(INITIAL_COUNT, 1);
        while read_apic(IRR + u64::from(VECTOR) / 32 * 16) == 0 {}
        let visits = [visit(), visit()];
        write_apic(EOI, 0);
        visits
    });
    saw!(cpu, "timer interrupts in two visits", rounds.min().unwrap());
}

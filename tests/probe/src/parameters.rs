//! What the host says of the machine.

use svsm_machine::{Cpu, launch};

/// A test adds the directives that put the two tables behind the memory map.
pub fn probe(cpu: &mut Cpu) {
    let last = cpu.ghcb.apic_ids().last();
    saw!(cpu, "own and last APIC ID", (cpu.apic_id(), last));
    saw!(cpu, "MADT", &launch::memory_map()[0x800..][..64]);
    saw!(cpu, "device tree", &launch::memory_map()[0xC00..][..80]);
}

//! A look at the processor's own APIC, which belongs to the guest.

use snp::doorbell::apic::{BASE, BASE_X2APIC};

use super::{read_register, traps};

/// Where the APIC's registers are, unless it is in x2APIC mode.
pub const ADDRESS: u64 = 0xFEE0_0000;
/// The first of the eight registers that have a bit for each waiting interrupt.
const IRR: u32 = 0x20;
const LVT_TIMER: u32 = 0x32;

/// Reads a register by its number, in either mode of the APIC.
fn read(register: u32) -> u32 {
    if traps::read_msr(BASE).is_some_and(|base| base & BASE_X2APIC == BASE_X2APIC) {
        return traps::read_msr(0x800 + register).unwrap_or(0) as u32;
    }
    // SAFETY: all numbers in this file are those of the APIC's registers.
    unsafe { read_register(ADDRESS + u64::from(register) * 16) }
}

/// Whether the timer's interrupt is waiting.
pub fn timer_is_waiting() -> bool {
    let vector = read(LVT_TIMER) & 0xFF;
    read(IRR + vector / 32) & 1 << (vector % 32) != 0
}

/// Whether the timer's interrupt is waiting, and no other.
pub fn only_timer_is_waiting() -> bool {
    timer_is_waiting()
        && (IRR..IRR + 8)
            .map(|word| read(word).count_ones())
            .sum::<u32>()
            == 1
}

//! Restricted injection: the shared page on which the host posts interrupts,
//! and the x2APIC registers that go with it.

use core::sync::atomic::AtomicU8;

/// The vector of #HV, the only event that the host can inject.
pub const HV_VECTOR: u8 = 28;
/// The vector of #VC.
pub const VC_VECTOR: u8 = 29;

/// The start of the doorbell page.
#[repr(C)]
pub struct Doorbell {
    /// The pending interrupt, or zero.
    pub vector: AtomicU8,
    /// Holds [`Self::NO_FURTHER_SIGNAL`].
    pub flags: AtomicU8,
    /// Non-zero if clearing this byte stands for an end of interrupt.
    pub no_eoi_required: AtomicU8,
}

impl Doorbell {
    /// Set by the host with each #HV. It sends no other until this is cleared.
    pub const NO_FURTHER_SIGNAL: u8 = 1 << 7;
}

/// x2APIC MSRs.
pub mod apic {
    /// The APIC's base address and mode.
    pub const BASE: u32 = 0x1B;
    /// The bits of [`BASE`] that select x2APIC mode.
    pub const BASE_X2APIC: u64 = 0b11 << 10;
    /// The APIC ID.
    pub const ID: u32 = 0x802;
    /// End of interrupt.
    pub const EOI: u32 = 0x80B;
    /// The spurious vector, with [`ENABLED`].
    pub const SPURIOUS: u32 = 0x80F;
    /// The bit of [`SPURIOUS`] that enables the APIC.
    pub const ENABLED: u64 = 1 << 8;
    /// Interrupt command: destination in bits 63:32, vector in bits 7:0.
    pub const COMMAND: u32 = 0x830;
    /// The timer's vector and mode.
    pub const TIMER: u32 = 0x832;
    /// The timer's initial count. Writing it starts the timer.
    pub const TIMER_COUNT: u32 = 0x838;
    /// The timer's divisor.
    pub const TIMER_DIVIDE: u32 = 0x83E;
    /// The value of [`TIMER_DIVIDE`] at which KVM counts nanoseconds.
    pub const DIVIDE_BY_ONE: u64 = 0b1011;
}

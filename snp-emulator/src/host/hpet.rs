//! One alarm per processor, from the HPET's spare timers.
//!
//! The guest owns the APIC timers, and its interrupts must not end a stay at VMPL0. So an
//! alarm is an NMI, which causes an exit whatever is running.

use super::start::nmi_message;
use super::{read_register, write_register};

const CAPABILITIES: u64 = 0x000;
const CONFIGURATION: u64 = 0x010;
const COUNTER: u64 = 0x0F0;
/// The timers before this one are left to the guest.
const FIRST_TIMER: u32 = 3;
const TIMER_ENABLED: u32 = 1 << 2;
const TIMER_SENDS_MESSAGE: u32 = 1 << 14;
const TIMER_CAN_SEND_MESSAGE: u32 = 1 << 15;
const NANOSECONDS_PER_COUNT: u64 = 10;

fn read(offset: u64) -> u32 {
    // SAFETY: all offsets in this file are registers of the HPET.
    unsafe { read_register(0xFED0_0000 + offset) }
}

fn write(offset: u64, value: u32) {
    // SAFETY: as above, and the only messages that it is told to send are interrupts.
    unsafe { write_register(0xFED0_0000 + offset, value) }
}

fn now() -> u64 {
    loop {
        let (high, low) = (read(COUNTER + 4), read(COUNTER));
        if read(COUNTER + 4) == high {
            return u64::from(high) << 32 | u64::from(low);
        }
    }
}

/// A reading of the HPET's counter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// The reading so many nanoseconds from now. This starts the counter if it is not running.
    pub fn after(nanoseconds: u64) -> Self {
        let configuration = read(CONFIGURATION);
        if configuration & 1 == 0 {
            write(CONFIGURATION, configuration | 1);
        }
        Self(now() + nanoseconds.div_ceil(NANOSECONDS_PER_COUNT))
    }

    /// Whether the counter has reached this reading.
    pub fn has_come(self) -> bool {
        now() >= self.0
    }
}

/// A one-shot timer that gives one processor an NMI.
pub struct Alarm {
    apic_id: u32,
    registers: u64,
}

impl Alarm {
    /// Claims the timer of a processor.
    pub fn new(apic_id: u32) -> Self {
        let timer = FIRST_TIMER + apic_id;
        let registers = 0x100 + 0x20 * u64::from(timer);
        if read(CAPABILITIES) >> 8 & 0x1F < timer || read(registers) & TIMER_CAN_SEND_MESSAGE == 0 {
            crate::stop!(
                "QEMU needs -global hpet.msi=on and hpet.timers={} or more",
                timer + 1
            );
        }
        Self { apic_id, registers }
    }

    /// Starts the timer, which must not be running.
    pub fn set(&self, Instant(deadline): Instant) {
        let (address, data) = nmi_message(self.apic_id);
        write(self.registers + 0x08, deadline as u32);
        write(self.registers + 0x0C, (deadline >> 32) as u32);
        write(self.registers + 0x10, data);
        write(self.registers + 0x14, address);
        write(self.registers, TIMER_ENABLED | TIMER_SENDS_MESSAGE);
    }

    /// Stops the timer. If its time has come, its NMI may be pending.
    pub fn cancel(&self) {
        write(self.registers, 0);
    }
}

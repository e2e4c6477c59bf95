//! Starting the processors, and signalling between them.

use core::arch::global_asm;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicU64, Ordering};

use super::apic::ADDRESS as APIC;
use super::write_register;

/// The size of each processor's stack.
pub const STACK_SIZE: u64 = 0x2_0000;

const DELIVER_NMI: u32 = 4 << 8;

/// The stack of the processor that is starting, until it has started.
static NEXT_STACK: AtomicU64 = AtomicU64::new(0);

global_asm!(
    include_str!("reset.s"),
    next_stack = sym NEXT_STACK,
    boot = sym crate::boot,
    join = sym crate::join,
    stack_size = const STACK_SIZE,
    options(att_syntax),
);

/// Starts a processor, and waits until it calls [`started`].
pub fn start_processor(apic_id: u32, stack: &'static mut [u8]) {
    const INIT: u32 = 0x4500;
    const START_AT_FF000: u32 = 0x46FF;
    NEXT_STACK.store(stack.as_mut_ptr_range().end as u64, Ordering::Release);
    for command in [INIT, START_AT_FF000] {
        // SAFETY: this is the APIC's command register; the target runs `reset.s` on its own stack.
        unsafe {
            write_register(APIC + 0x310, apic_id << 24);
            write_register(APIC + 0x300, command);
        }
    }
    while NEXT_STACK.load(Ordering::Acquire) != 0 {
        spin_loop();
    }
}

/// Lets [`start_processor`] return.
pub fn started() {
    NEXT_STACK.store(0, Ordering::Release);
}

/// The address and data of the message that gives a processor an NMI.
pub fn nmi_message(apic_id: u32) -> (u32, u32) {
    (APIC as u32 | apic_id << 12, DELIVER_NMI)
}

/// Gives a processor an NMI. QEMU takes the message from a processor as it would from a
/// device, which leaves the sender's APIC, the guest's property, untouched.
pub fn send_nmi(apic_id: u32) {
    let (address, data) = nmi_message(apic_id);
    // SAFETY: the address is in the interrupt window.
    unsafe { write_register(address.into(), data) }
}

//! What a program needs to run in a compartment: its first instructions, and the two requests that
//! it can make of the monitor. A panic ends the compartment.
//!
//! A program names its main function with [`entry!`], and links with `compartment.ld`.

#![no_std]

use core::arch::{asm, global_asm};
use core::panic::PanicInfo;

use svsm_api::compartment::{MESSAGE, RANDOM, REPLY};

/// The most bytes in a request or a reply.
pub const MESSAGE_SIZE: usize = 4096;

// The monitor starts the program with zeros in all registers, MXCSR included.
global_asm!(
    ".global start",
    "start:",
    "lea rsp, [rip + stack_top]",
    "mov dword ptr [rsp - 4], {all_exceptions_masked}",
    "ldmxcsr [rsp - 4]",
    "call compartment_main",
    all_exceptions_masked = const 0x1F80,
);

/// Names the `fn() -> !` that the program runs.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn compartment_main() -> ! {
            $main()
        }
    };
}

/// Makes a request of the monitor, and returns RDX.
fn ask(request: u64, mut rdx: u64) -> u64 {
    // SAFETY: the monitor changes only RDX and the message page, to which no reference exists.
    unsafe { asm!("syscall", in("rax") request, inout("rdx") rdx, options(nostack)) };
    rdx
}

/// Replies, waits for the next request, and copies that to the start of `into`.
pub fn exchange<'a>(reply: &[u8], into: &'a mut [u8; MESSAGE_SIZE]) -> &'a mut [u8] {
    assert!(reply.len() <= MESSAGE_SIZE);
    let page = MESSAGE as *mut u8;
    // SAFETY: the monitor maps the page, and touches it only during `ask`. Neither copy is longer
    // than a page, and neither slice can lie in that page.
    unsafe {
        page.copy_from_nonoverlapping(reply.as_ptr(), reply.len());
        let request = &mut into[..ask(REPLY, reply.len() as u64) as usize];
        page.copy_to_nonoverlapping(request.as_mut_ptr(), request.len());
        request
    }
}

/// Fills `into` with secret random bytes.
pub fn random(into: &mut [u8]) {
    for chunk in into.chunks_mut(8) {
        chunk.copy_from_slice(&ask(RANDOM, 0).to_le_bytes()[..chunk.len()]);
    }
}

#[panic_handler]
fn panic(_: &PanicInfo) -> ! {
    // SAFETY: with zero in RAX this is no request, so the monitor ends the program.
    unsafe { asm!("ud2", in("rax") 0, options(noreturn)) }
}

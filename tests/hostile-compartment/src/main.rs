//! A program for a compartment that tries to get out of it.
//!
//! A test may write the name of an attack into the image, and the program then makes that attack
//! before its first reply. Otherwise it takes the orders of `tests/guest/bad-kernel/compartment.c`.

#![no_std]
#![no_main]

mod attacks;

use core::arch::asm;
use core::hint::black_box;

use compartment::{MESSAGE_SIZE, exchange, random};

/// The test replaces the spaces.
static ATTACK: [u8; 48] = *b"the attack to make:                             ";
/// TPM_RC_FAILURE, after which OVMF leaves the TPM alone.
const FAILURE: &[u8] = &[0x80, 1, 0, 0, 0, 10, 0, 0, 1, 1];

compartment::entry!(main);

fn main() -> ! {
    let name = black_box(&ATTACK).split(|&byte| byte == b':').nth(1);
    attacks::make(name.expect("there is a colon").trim_ascii());

    let (mut request, mut reply) = ([0; MESSAGE_SIZE], [0; MESSAGE_SIZE]);
    exchange(b"first key", &mut request);
    let mut order = exchange(b"second key", &mut request);
    loop {
        let answer: &[u8] = match &*order {
            [b'e', b'c', b'h', b'o', ..] => {
                reply[..order.len()].copy_from_slice(order);
                &reply[..order.len()]
            }
            b"random" => {
                random(&mut reply[..32]);
                &reply[..32]
            }
            b"hold" if holds_its_registers() => b"held",
            b"hold" => b"lost",
            [b'a', b't', b't', b'a', b'c', b'k', b' ', name @ ..] => {
                attacks::make(name);
                b"survived"
            }
            _ => FAILURE,
        };
        order = exchange(answer, &mut request);
    }
}

/// Fills the registers that an enclave's work uses too, and watches them for many ticks.
fn holds_its_registers() -> bool {
    const PATTERN: u64 = 0xC0FF_EEC0_FFEE_C0FF;
    let rounds_left: u64;
    // SAFETY: this target's code keeps nothing in the SSE registers.
    unsafe {
        asm!(
            "movq xmm0, {pattern}",
            "movq xmm1, {pattern}",
            "2:",
            "movq {seen}, xmm0",
            "cmp {seen}, {pattern}",
            "jne 3f",
            "movq {seen}, xmm1",
            "cmp {seen}, {pattern}",
            "jne 3f",
            "dec {rounds}",
            "jnz 2b",
            "3:",
            pattern = in(reg) PATTERN,
            seen = out(reg) _,
            rounds = inout(reg) 30_000_000u64 => rounds_left,
        );
    }
    rounds_left == 0
}

//! Restores XSAVE areas of the compacted format, and panics unless they load as on hardware.
//!
//! With the argument `invalid`, it restores one for which hardware raises #GP.

use std::arch::asm;
use std::env;

const COMPACTED: u64 = 1 << 63;
const SSE: u64 = 1 << 1;
const AVX: u64 = 1 << 2;

/// Indices of words.
const MXCSR: usize = 3;
const XMM1: usize = 22;
const HEADER: usize = 64;
const FIRST_EXTENDED: usize = 72;

#[repr(C, align(64))]
struct Area([u64; 128]);

static EMPTY: Area = area(0, 0);

const fn area(present: u64, stored: u64) -> Area {
    let mut words = [0; 128];
    (words[HEADER], words[HEADER + 1]) = (present, COMPACTED | stored);
    (words[MXCSR], words[XMM1], words[FIRST_EXTENDED + 2]) = (0x7F80, 11, 22);
    Area(words)
}

/// Fills YMM1 with ones, runs an XRSTOR of `$wanted`, and gives YMM1 and MXCSR.
macro_rules! restore {
    ($wanted:expr, $instruction:literal, $($operands:tt)*) => {{
        let (mut ymm1, mut mxcsr) = ([0u64; 4], [0x3F80u32, 0, 0x1F80]);
        // SAFETY: the operand is an `Area`, and MXCSR ends as Rust needs it. All vector registers
        // are declared as clobbered.
        unsafe {
            asm!(
                "vpcmpeqd ymm1, ymm1, ymm1",
                "ldmxcsr [r14]",
                $instruction,
                "vmovdqu [r15], ymm1",
                "stmxcsr [r14 + 4]",
                "ldmxcsr [r14 + 8]",
                $($operands)*,
                in("r14") mxcsr.as_mut_ptr(),
                in("r15") ymm1.as_mut_ptr(),
                in("eax") $wanted as u32,
                in("edx") 0,
                clobber_abi("C"),
            );
        }
        (ymm1, mxcsr[1])
    }};
}

fn main() {
    const ONES: u64 = u64::MAX;
    if env::args().nth(1).is_some_and(|word| word == "invalid") {
        let _ = restore!(ONES, "xrstor64 [rdi]", in("rdi") &area(AVX, SSE));
        return;
    }

    let seen = restore!(ONES, "xrstor64 [rip + {}]", sym EMPTY);
    assert_eq!(seen, ([0; 4], 0x1F80));

    let full = area(SSE | AVX, SSE | AVX);
    let address = &raw const full as u64;
    let loaded = ([11, 0, 22, 0], 0x7F80);
    assert_eq!(restore!(ONES, "xrstor [rdi]", in("rdi") address), loaded);
    let seen = restore!(ONES, "xrstor64 [r13 - 64]", in("r13") address + 64);
    assert_eq!(seen, loaded);
    let seen =
        restore!(ONES, "xrstor64 [rsi + 8 * r12 + 4096]", in("rsi") address - 4120, in("r12") 3u64);
    assert_eq!(seen, loaded);

    let seen = restore!(AVX, "xrstor64 [r12]", in("r12") address);
    assert_eq!(seen, ([ONES, ONES, 22, 0], 0x3F80));
}

//! What every workload runs in: the marks around a measured region, the heap, and input data.
//!
//! A workload talks to whoever measures it in lines on standard output. After each `begin` and
//! `end` it waits for a line on standard input, so the counters are read while it is at rest.
//!
//! | Line | Meaning |
//! |---|---|
//! | `begin NAME` | A region starts. |
//! | `end NAME` | It has ended. |
//! | `checksum NAME HEX` | Of its result, which is the same in an enclave and natively. |
//! | `connect ADDRESS` | Start the native build with this argument, as the client. |
//!
//! To run one by hand: `yes | ftxsgx-runner build/bench/workloads/compute.sgxs`.

mod checksum;
mod heap;
mod random;

use std::hint::black_box;
use std::{fmt, io};

pub use checksum::checksum;
pub use random::Random;

/// How many times in a row each region runs.
pub const ROUNDS: usize = 3;

/// Measures nothing, which shows what the marks cost. Every workload starts with this.
pub fn measure_empty() {
    measure("empty", &mut (), |()| (), |(), ()| 0);
}

/// Runs `work` as a region, [`ROUNDS`] times. After each, and outside the region, `check` panics
/// if the result is wrong and gives its checksum otherwise.
pub fn measure<S, R>(
    name: &str,
    state: &mut S,
    mut work: impl FnMut(&mut S) -> R,
    mut check: impl FnMut(&mut S, R) -> u64,
) {
    for _ in 0..ROUNDS {
        mark(format_args!("begin {name}"));
        let result = black_box(work(black_box(state)));
        mark(format_args!("end {name}"));
        println!("checksum {name} {:016x}", check(state, result));
    }
}

fn mark(line: fmt::Arguments) {
    println!("{line}");
    let answer = io::stdin().lines().next();
    answer.and_then(Result::ok).expect("an answer to the mark");
}

//! Sets, clears and flips runs of bits in a bitmap, a bit at a time.

use std::ops::Range;

use frame::{Random, checksum, measure};

const BITS: usize = 1 << 20;
const RUNS: usize = 3_000;
const LONGEST_RUN: usize = 4_096;

#[derive(Clone, Copy)]
enum Change {
    Set,
    Clear,
    Flip,
}

pub fn run() {
    let mut random = Random::default();
    let runs = Vec::from_iter((0..RUNS).map(|_| {
        let change = [Change::Set, Change::Clear, Change::Flip][random.below(3)];
        let start = random.below(BITS - LONGEST_RUN);
        (change, start..start + random.below(LONGEST_RUN))
    }));

    let mut expected = vec![false; BITS];
    for (change, run) in &runs {
        let run = &mut expected[run.clone()];
        match change {
            Change::Set => run.fill(true),
            Change::Clear => run.fill(false),
            Change::Flip => run.iter_mut().for_each(|bit| *bit = !*bit),
        }
    }

    let work = |(): &mut ()| apply(&runs);
    measure("bitfield", &mut (), work, |(), bitmap| {
        assert!((0..BITS).all(|bit| (bitmap[bit / 64] >> (bit % 64) & 1 == 1) == expected[bit]));
        checksum(bitmap)
    });
}

fn apply(runs: &[(Change, Range<usize>)]) -> Vec<u64> {
    let mut bitmap = vec![0; BITS / 64];
    for (change, run) in runs {
        for bit in run.clone() {
            let (word, mask) = (&mut bitmap[bit / 64], 1 << (bit % 64));
            match change {
                Change::Set => *word |= mask,
                Change::Clear => *word &= !mask,
                Change::Flip => *word ^= mask,
            }
        }
    }
    bitmap
}

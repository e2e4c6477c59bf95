//! Joins 1,000,000 rows with 100,000 on a foreign key: builds a chained hash table over the
//! smaller relation, probes it with each row of the larger, and keeps the joined rows.

use std::{iter, mem};

use frame::{Random, checksum, measure};

const BUILD_ROWS: usize = 100_000;
const PROBE_ROWS: usize = 1_000_000;
const BUCKET_BITS: u32 = BUILD_ROWS.next_power_of_two().ilog2();
const END_OF_CHAIN: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Row {
    key: u32,
    value: u32,
}

fn main() {
    frame::measure_empty();
    let mut random = Random::default();

    // Each key is the row's number below random bits: unique, and easy to check a match against.
    let key_of = |row: usize, noise: u64| (noise as u32) << BUCKET_BITS | row as u32;
    let build = Vec::from_iter((0..BUILD_ROWS).map(|row| Row {
        key: key_of(row, random.word()),
        value: random.word() as u32,
    }));
    let probe = Vec::from_iter((0..PROBE_ROWS).map(|_| Row {
        key: build[random.below(BUILD_ROWS)].key,
        value: random.word() as u32,
    }));

    let work = |(): &mut ()| join(&build, &probe);
    measure("hash-join", &mut (), work, |(), joined| {
        let partner = |row: &Row| build[row.key as usize % (1 << BUCKET_BITS)];
        let expected = probe.iter().map(|row| row.value ^ partner(row).value);
        assert!(joined.iter().copied().eq(expected));
        checksum(joined)
    });
}

/// `SELECT build.value ^ probe.value FROM build JOIN probe USING (key)`, in the order of `probe`.
fn join(build: &[Row], probe: &[Row]) -> Vec<u32> {
    let mut heads = vec![END_OF_CHAIN; 1 << BUCKET_BITS];
    let mut next = Vec::with_capacity(build.len());
    for (number, row) in (0..).zip(build) {
        next.push(mem::replace(&mut heads[bucket(row.key)], number));
    }

    let link = |number: u32| (number != END_OF_CHAIN).then_some(number as usize);
    let mut joined = Vec::with_capacity(probe.len());
    for row in probe {
        for number in iter::successors(link(heads[bucket(row.key)]), |&at| link(next[at])) {
            if build[number].key == row.key {
                joined.push(build[number].value ^ row.value);
            }
        }
    }
    joined
}

/// Fibonacci hashing.
fn bucket(key: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b9) >> (u32::BITS - BUCKET_BITS)) as usize
}

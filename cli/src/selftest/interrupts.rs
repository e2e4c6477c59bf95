//! The checks of VMPL0's interrupts: the tick, and making another vCPU leave its enclave.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::ProtFlags;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::enclave::{Enclave, PAGE, SSE};
use super::reservation::Reservation;
use crate::finding::Finding;

/// The monitor's tick, give or take a factor of five.
const PLAUSIBLE: std::ops::Range<Duration> = Duration::from_micros(800)..Duration::from_millis(20);

/// The turns of a loop that an enclave may make in one call.
struct Budget {
    turns: u64,
    /// How many calls in a row have been long enough for what they waited for.
    long_calls: u32,
}

impl Budget {
    const FIRST: Self = Self {
        turns: 1 << 20,
        long_calls: 0,
    };

    /// Notes that a call of this `length` waited in vain, and returns whether to give up. One
    /// long call proves nothing: the host may not have run this vCPU at all.
    fn is_hopeless_after(&mut self, length: Duration) -> bool {
        let is_long = length > Duration::from_millis(500);
        self.long_calls = if is_long { self.long_calls + 1 } else { 0 };
        self.turns *= 2;
        self.long_calls == 3
    }
}

pub fn usable_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU)
        .filter(|&cpu| set.is_set(cpu))
        .collect())
}

pub fn move_to(cpu: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).with_context(|| format!("cannot run on CPU {cpu}"))
}

pub fn tick() -> Result<Finding> {
    let (enclave, cpus) = (Enclave::load(SSE)?, usable_cpus()?);
    let mut periods = Vec::new();
    for &cpu in &cpus {
        move_to(cpu)?;
        periods.push(match period(&enclave)? {
            Some(period) if PLAUSIBLE.contains(&period) => period,
            Some(period) => {
                return Ok(Finding::warning(
                    format!("on CPU {cpu} it comes every {period:.1?}, not every 4 ms"),
                    "The host is overloaded, or its APIC timer for VMPL0 does not count nanoseconds.",
                ));
            }
            None => {
                return Ok(Finding::failed(
                    format!("nothing interrupts an enclave on CPU {cpu}"),
                    "A busy enclave will freeze its vCPU. The host must give VMPL0 an APIC timer, as KVM with planes does.",
                ));
            }
        });
    }
    let longest = periods.iter().max().context("no CPU is usable")?;
    Ok(Finding::ok(format!(
        "it came on {} vCPUs, at most {longest:.1?} apart",
        cpus.len()
    )))
}

/// The time between ticks on this vCPU: the first plausible figure, or else the least of several.
fn period(enclave: &Enclave) -> Result<Option<Duration>> {
    const TICKS: u32 = 8;
    const SAMPLES: usize = 10;
    // A page fault is an asynchronous exit too, so those of the first call do not count.
    enclave.await_exits(2, 2)?;
    let (mut budget, mut samples) = (Budget::FIRST, Vec::new());
    while samples.len() < SAMPLES {
        let began = Instant::now();
        let ticks = enclave.await_exits(budget.turns, TICKS.into())?;
        let length = began.elapsed();
        if ticks == u64::from(TICKS) {
            match length / TICKS {
                period if PLAUSIBLE.contains(&period) => return Ok(Some(period)),
                period => samples.push(period),
            }
        } else if budget.is_hopeless_after(length) {
            return Ok(length.checked_div(ticks as u32));
        }
    }
    Ok(samples.into_iter().min())
}

/// What became of replacing a page under an enclave that was writing to it.
enum Round {
    /// The enclave went on in the new page, and replacing it took this long.
    Followed(Duration),
    /// It wrote to the old page after Linux had been told that it could not.
    Stale,
    /// It had spent its budget first, in this time.
    Left(Duration),
}

pub fn shootdown() -> Result<Finding> {
    const ROUNDS: usize = 9;
    let [first, second, ..] = usable_cpus()?[..] else {
        return Ok(Finding::skipped("it takes two vCPUs"));
    };
    move_to(first)?;
    let enclave = Enclave::load(SSE)?;
    let (mut budget, mut times) = (Budget::FIRST, Vec::new());
    while times.len() < ROUNDS {
        match replace_a_page(&enclave, budget.turns, second)? {
            Round::Followed(time) => {
                budget.long_calls = 0;
                times.push(time);
            }
            Round::Stale => {
                return Ok(Finding::failed(
                    format!("an enclave on CPU {second} wrote to a page after it was unmapped"),
                    "Do not run enclaves here: they can corrupt the guest.",
                ));
            }
            Round::Left(length) if budget.is_hopeless_after(length) => {
                return Ok(Finding::failed(
                    format!("unmapping waited until the enclave on CPU {second} left by itself"),
                    "The host must deliver VMPL0's IPIs, or at least its ticks.",
                ));
            }
            Round::Left(_) => {}
        }
    }
    times.sort();
    Ok(Finding::ok(format!(
        "an enclave on CPU {second} followed {ROUNDS} remappings by CPU {first}; the median took {:.1?}",
        times[ROUNDS / 2]
    )))
}

fn replace_a_page(enclave: &Enclave, turns: u64, cpu: usize) -> Result<Round> {
    let (old, new) = (Counter::new()?, Counter::new()?);
    let (window, stop) = (Reservation::new(PAGE)?, AtomicBool::new(false));
    let show = |counter: &Counter| window.map(window.start(), PAGE, ProtFlags::WRITE, &counter.0);
    show(&old)?;
    thread::scope(|scope| {
        let began = Instant::now();
        let writer =
            scope.spawn(|| move_to(cpu).and_then(|()| enclave.count(turns, &window, &stop)));
        let await_writes = |counter: &Counter| -> Result<()> {
            while counter.read()? == 0 && !writer.is_finished() {
                thread::yield_now();
            }
            Ok(())
        };
        await_writes(&old)?;
        let replacing = Instant::now();
        show(&new)?;
        let (time, last) = (replacing.elapsed(), old.read()?);
        await_writes(&new)?;
        stop.store(true, Ordering::SeqCst);
        writer.join().expect("the writer does not panic")?;
        Ok(if old.read()? != last {
            Round::Stale
        } else if new.read()? == 0 {
            Round::Left(began.elapsed())
        } else {
            Round::Followed(time)
        })
    })
}

/// A page whose first word can be read whether it is mapped or not.
struct Counter(File);

impl Counter {
    fn new() -> Result<Self> {
        let file = File::from(memfd_create("counter", MemfdFlags::CLOEXEC)?);
        file.write_all_at(&[0; PAGE], 0)?;
        Ok(Self(file))
    }

    fn read(&self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, 0)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

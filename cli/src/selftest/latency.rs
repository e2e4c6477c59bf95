//! How late Linux's timer is on a vCPU that a busy enclave occupies.
//!
//! Linux's interrupts wait until the monitor's tick returns the vCPU. KVM with planes may then hold
//! the timer's interrupt back until Linux next exits to the host, which can take a second tick.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::enclave::{Enclave, SSE};
use super::interrupts::{move_to, usable_cpus};
use crate::finding::Finding;

const SLEEP: Duration = Duration::from_millis(1);
const SLEEPS: usize = 31;
/// Ten of the monitor's ticks.
const TOLERABLE: Duration = Duration::from_millis(40);

pub fn timer() -> Result<Finding> {
    let cpu = *usable_cpus()?.first().context("no CPU is usable")?;
    move_to(cpu)?;
    let enclave = Enclave::load(SSE)?;
    let idle = median_delay();

    let stop = AtomicBool::new(false);
    let busy = thread::scope(|scope| {
        // The new thread inherits this one's CPU.
        let spinner = scope.spawn(|| spin(&enclave, &stop));
        let delay = median_delay();
        stop.store(true, Ordering::Relaxed);
        let outcome = spinner.join().expect("the spinner does not panic");
        outcome.map(|()| delay)
    })?;

    let text = format!(
        "Linux's timer was {busy:.1?} late beside a busy enclave, and {idle:.1?} late without one"
    );
    Ok(if busy <= TOLERABLE {
        Finding::ok(text)
    } else {
        Finding::warning(
            text,
            "The host is overloaded, or holds a timer back for long while its level is not running.",
        )
    })
}

/// By how much a short sleep overruns.
fn median_delay() -> Duration {
    let mut delays = [(); SLEEPS].map(|()| {
        let began = Instant::now();
        thread::sleep(SLEEP);
        began.elapsed().saturating_sub(SLEEP)
    });
    delays.sort();
    delays[SLEEPS / 2]
}

/// Keeps the enclave busy until `stop` is set.
fn spin(enclave: &Enclave, stop: &AtomicBool) -> Result<()> {
    /// Enough for several ticks on hardware. A host without a tick loses the vCPU for that long.
    const TURNS: u64 = 1 << 25;
    // Any other thread preempts this one as soon as it wakes, so the scheduler adds no delay.
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the call only reads the parameters.
    let status = unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &parameters) };
    ensure!(
        status == 0,
        "cannot lower the enclave's priority: {}",
        io::Error::last_os_error()
    );
    while !stop.load(Ordering::Relaxed) {
        enclave.await_exits(TURNS, 8)?;
    }
    Ok(())
}

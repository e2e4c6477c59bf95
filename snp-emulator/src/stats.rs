//! Counters, logged when the VM ends.

use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering};

/// One count, over all vCPUs.
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds one.
    pub fn count(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// Changes of the running level.
pub static VMPL_SWITCHES: Counter = Counter(AtomicU64::new(0));
/// The exits seen here that hardware would take too.
pub static HOST_EXITS: Counter = Counter(AtomicU64::new(0));
/// Expiries of VMPL0's timers.
pub static TICKS: Counter = Counter(AtomicU64::new(0));
/// All exits, those that only emulation needs included.
pub static EMULATOR_EXITS: Counter = Counter(AtomicU64::new(0));
/// Guest requests that the host held back.
pub static THROTTLED_REQUESTS: Counter = Counter(AtomicU64::new(0));

/// The counters as a JSON object.
pub struct Json;

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [switches, host, ticks, all, throttled] = [
            &VMPL_SWITCHES,
            &HOST_EXITS,
            &TICKS,
            &EMULATOR_EXITS,
            &THROTTLED_REQUESTS,
        ]
        .map(|counter| counter.0.load(Ordering::Relaxed));
        write!(
            out,
            r#"{{"vmpl_switches":{switches},"host_exits":{host},"ticks":{ticks},"emulator_exits":{all},"throttled_requests":{throttled}}}"#
        )
    }
}

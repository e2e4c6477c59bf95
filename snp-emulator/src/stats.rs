//! Counters, which the guest can read and which are logged when the VM ends.

use core::fmt;
use core::sync::atomic::{AtomicU64, Ordering};

use snp::rmp::VMPL_COUNT;

/// One count, over all vCPUs.
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds one.
    pub fn count(&self) {
        self.add(1);
    }

    /// Adds several.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    /// The count so far.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Changes of the running level.
pub static VMPL_SWITCHES: Counter = Counter(AtomicU64::new(0));
/// The exits seen here that hardware would take too.
pub static HOST_EXITS: Counter = Counter(AtomicU64::new(0));
/// Interrupts that VMPL0's timers have raised.
pub static TICKS: Counter = Counter(AtomicU64::new(0));
/// Indirect branch prediction barriers (IBPB) that VMPL0 has issued.
pub static BARRIERS: Counter = Counter(AtomicU64::new(0));
/// All exits, those that only emulation needs included.
pub static EMULATOR_EXITS: Counter = Counter(AtomicU64::new(0));
/// Guest requests that the host held back.
pub static THROTTLED_REQUESTS: Counter = Counter(AtomicU64::new(0));
/// How far the TSC has advanced while each level ran. Under `-icount`, that is its instructions.
pub static INSTRUCTIONS: [Counter; VMPL_COUNT] = [const { Counter(AtomicU64::new(0)) }; _];

/// The counters that mean something for a whole run, as a JSON object.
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
        .map(Counter::get);
        write!(
            out,
            r#"{{"vmpl_switches":{switches},"host_exits":{host},"ticks":{ticks},"emulator_exits":{all},"throttled_requests":{throttled}}}"#
        )
    }
}

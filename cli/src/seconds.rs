//! Lengths of time as users type them.

use std::time::Duration;

/// Reads a positive number of seconds, which may have a fraction.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (f64::MIN_POSITIVE..1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a positive number of seconds")
}

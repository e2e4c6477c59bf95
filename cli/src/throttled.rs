//! Requests for an SNP report. The monitor fails one that the host throttles.

use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

/// How long to wait after each failure.
const PAUSES_MS: [u64; 7] = [10, 100, 500, 1000, 2000, 2000, 4000];

/// Repeats `request` for about ten seconds, until it succeeds.
pub fn retry<T>(mut request: impl FnMut() -> io::Result<T>) -> Result<T> {
    for pause in PAUSES_MS {
        match request() {
            Ok(answer) => return Ok(answer),
            Err(_) => thread::sleep(Duration::from_millis(pause)),
        }
    }
    request().context("the host may be throttling requests, so try again later")
}

//! Checks of what the monitor assumes of its host, each with an enclave of its own.
//!
//! A host without a tick cannot be made to interrupt an enclave. So every loop in the enclave
//! counts down a budget and ends by itself, and the checks raise that budget step by step.

mod enclave;
mod firmware;
mod instructions;
mod interrupts;
mod latency;
mod reservation;
mod signature;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use clap::ValueEnum;

use crate::finding::Finding;

/// Longer than the driver waits for a throttled firmware.
const LIMIT: Duration = Duration::from_secs(120);

/// One assumption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Check {
    /// The report comes from VMPL0, with the expected measurement
    Launch,
    /// ENCLU enters an enclave, with the caller's vector registers
    Vectors,
    /// An enclave runs with its own XCR0
    Xcr0,
    /// CPUID inside an enclave raises #UD
    Cpuid,
    /// RDTSC inside an enclave works
    Rdtsc,
    /// On each vCPU, the monitor's timer interrupts an enclave
    Tick,
    /// Linux's timer is not long delayed by a busy enclave
    Latency,
    /// A page that Linux unmaps is gone for an enclave on another vCPU
    Shootdown,
    /// The firmware derives the roots of seal keys
    Keys,
}

/// What the user knows of this VM.
#[derive(Clone, Copy)]
pub struct Expected {
    pub measurement: Option<[u8; 48]>,
}

impl Check {
    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("no check is hidden");
        value.get_name().to_owned()
    }

    /// Makes the check in a thread of its own, which is left behind if it hangs.
    pub fn make(self, expected: Expected) -> Finding {
        let (post, outcome) = mpsc::channel();
        thread::spawn(move || {
            post.send(match self {
                Self::Launch => firmware::launch(expected.measurement),
                Self::Vectors => instructions::vector_registers(),
                Self::Xcr0 => instructions::xcr0(),
                Self::Cpuid => instructions::cpuid(),
                Self::Rdtsc => instructions::rdtsc(),
                Self::Tick => interrupts::tick(),
                Self::Latency => latency::timer(),
                Self::Shootdown => interrupts::shootdown(),
                Self::Keys => firmware::keys(),
            })
        });
        let trouble = match outcome.recv_timeout(LIMIT) {
            Ok(Ok(finding)) => return finding,
            Ok(Err(error)) => format!("{error:#}"),
            Err(RecvTimeoutError::Timeout) => format!("no result within {LIMIT:?}"),
            Err(RecvTimeoutError::Disconnected) => "the check itself failed".to_owned(),
        };
        Finding::failed(
            trouble,
            "Add what `dmesg | grep nestedsgx` prints to this report.",
        )
    }
}

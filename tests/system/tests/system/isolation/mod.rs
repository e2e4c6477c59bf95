//! Enclaves hold against a bad host, a bad guest kernel, bad enclaves and a bad compartment.
//!
//! Most tests are cases of the program `bad-kernel`, and run once for each [`Mode`] of entry. Those
//! of a mode share a guest of their own, since they leave frames and enclaves behind.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use system_tests::{Guest, Output, Process, build};

/// Makes tests of the cases, and lists their names so that none can be forgotten.
macro_rules! cases {
    (@tests $mode:ident $($name:ident)*) => {$(
        #[test]
        fn $name() {
            $crate::isolation::Mode::$mode.run_case(stringify!($name));
        }
    )*};
    (only $mode:ident: $($name:ident)*) => {
        pub const CASES: &[&str] = &[$(stringify!($name)),*];
        cases!(@tests $mode $($name)*);
    };
    ($($name:ident)* $(; entering no enclave: $($other:ident)*)?) => {
        cases!(only Switching: $($name)* $($($other)*)?);
        mod exitless {
            cases!(@tests Exitless $($name)*);
        }
    };
}

mod compartment;
mod enclave;
mod host;
mod kernel;
mod mailbox;
mod resident;

/// How a case enters its enclaves.
#[derive(Clone, Copy)]
enum Mode {
    /// By the call ENTER.
    Switching,
    /// Through a mailbox, which another vCPU serves.
    Exitless,
    /// By the call ENTER, in a resident launch.
    Resident,
}

impl Mode {
    /// Boots a guest whose host takes orders, and has these switches on from the start. Linux leaves
    /// the last vCPU alone, so that cases can give it VMSAs.
    fn boot(self, switches: &[&str]) -> Guest {
        let mut options = match self {
            Self::Switching => vec!["--cpus=3", "--kernel-arg=maxcpus=2"],
            Self::Exitless => vec!["--cpus=4", "--kernel-arg=maxcpus=3"],
            Self::Resident => vec!["--cpus=1", "--resident"],
        };
        let switches = switches.iter().chain(&["on-request"]);
        options.extend(switches.flat_map(|switch| ["--misbehave", switch]));
        let mut guest = Guest::boot(&options);
        guest.succeed(r#"insmod "$BUILD/tests/bad_kernel.ko""#);
        guest
    }

    fn script(self, case: &str) -> String {
        let environment = match self {
            Self::Switching | Self::Resident => "",
            Self::Exitless => "EXITLESS=1",
        };
        format!(r#"{environment} "$BUILD/tests/bad-kernel" {case}"#)
    }

    /// An exitless case has checked against the monitor's counters that servers made all its
    /// entries, and says how many those were.
    #[track_caller]
    fn expect_passed(self, case: &str, output: &Output) {
        let text = output.text();
        let rest = text.strip_suffix(&format!("ok {case}\n"));
        let served = rest.and_then(|rest| rest.strip_prefix("served ")?.trim().parse::<u64>().ok());
        match self {
            Self::Switching | Self::Resident => assert_eq!(rest, Some(""), "{output:?}"),
            Self::Exitless => assert!(served > Some(0), "{output:?}"),
        }
    }

    /// A failure drops the guest, so the next case gets a new one.
    fn run_case(self, name: &str) {
        static GUESTS: [Mutex<Option<Guest>>; 3] = [const { Mutex::new(None) }; 3];
        let mut slot = (GUESTS[self as usize].lock()).unwrap_or_else(PoisonError::into_inner);
        let mut guest = slot.take().unwrap_or_else(|| self.boot(&[]));
        self.expect_passed(name, &guest.run(&self.script(name)).expect_status(0));
        *slot = Some(guest);
    }
}

#[test]
fn every_case_is_run() {
    let mut command = Command::new(build("tests/bad-kernel"));
    let listed = Process::start(command.arg("--list")).finish().text();
    let run = [
        compartment::CASES,
        enclave::CASES,
        host::CASES,
        host::OTHER_CASES,
        kernel::CASES,
        crate::lock::CASES,
        mailbox::CASES,
        resident::CASES,
        &[resident::FATAL_CASE],
    ];
    assert_eq!(
        BTreeSet::from_iter(listed.lines()),
        BTreeSet::from_iter(run.concat())
    );
}

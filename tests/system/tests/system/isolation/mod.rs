//! Enclaves hold against a bad host, a bad guest kernel and bad enclaves.
//!
//! Most tests are cases of the program `bad-kernel`. They share a guest of their own, since they
//! leave frames and enclaves behind.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use system_tests::{Guest, Process, build};

/// Makes a test of each case, and lists their names so that none can be forgotten.
macro_rules! cases {
    ($($name:ident)*) => {
        pub const CASES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                super::run_case(stringify!($name));
            }
        )*
    };
}

mod enclave;
mod host;
mod kernel;

/// Boots a guest whose host takes orders, and has these switches on from the start. Linux leaves
/// the third vCPU alone, so that cases can give it VMSAs.
fn boot(switches: &[&str]) -> Guest {
    let mut options = vec!["--cpus", "3", "--kernel-arg", "maxcpus=2"];
    let switches = switches.iter().chain(&["on-request"]);
    options.extend(switches.flat_map(|switch| ["--misbehave", switch]));
    let mut guest = Guest::boot(&options);
    guest.succeed(r#"insmod "$BUILD/tests/bad_kernel.ko""#);
    guest
}

fn script(case: &str) -> String {
    format!(r#""$BUILD/tests/bad-kernel" {case}"#)
}

/// A failure drops the guest, so the next case gets a new one.
fn run_case(name: &str) {
    static GUEST: Mutex<Option<Guest>> = Mutex::new(None);
    let mut slot = GUEST.lock().unwrap_or_else(PoisonError::into_inner);
    let mut guest = slot.take().unwrap_or_else(|| boot(&[]));
    assert_eq!(guest.succeed(&script(name)), format!("ok {name}\n"));
    *slot = Some(guest);
}

#[test]
fn every_case_is_run() {
    let mut command = Command::new(build("tests/bad-kernel"));
    let listed = Process::start(command.arg("--list")).finish().text();
    let run = [
        enclave::CASES,
        host::CASES,
        host::OTHER_CASES,
        kernel::CASES,
    ];
    assert_eq!(
        BTreeSet::from_iter(listed.lines()),
        BTreeSet::from_iter(run.concat())
    );
}

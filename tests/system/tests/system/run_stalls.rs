//! What the user is told while a boot is stuck.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use system_tests::{Process, Signal, run, scratch};

const VARIABLE: &str = "NESTEDSGX_STALL_NOTICE";
const END_OF_NOTICE: &str = "nestedsgx: still waiting";

/// Starts `run`, and returns its notice about the step with this `description`.
fn notice_of(command: &mut Command, patience: &str, description: &str) -> (Process, Vec<String>) {
    let mut process = Process::start(command.env(VARIABLE, patience));
    let mut lines = std::iter::repeat_with(|| process.error_line());
    let first = lines.find(|line| line.ends_with(&format!(" s ago, when {description}")));
    assert!((first.unwrap()).starts_with("nestedsgx: the boot may be stuck; its last step was "));
    let rest = lines.take_while(|line| line != END_OF_NOTICE).collect();
    (process, rest)
}

#[test]
fn a_boot_that_is_stuck_in_linux_is_reported_and_goes_on() {
    let folder = scratch();
    let options = [
        "--cpus=1",
        "--kernel-arg=rdinit=/none",
        "--kernel-arg=rootdelay=1000",
    ];
    let mut command = run(&folder, &options);
    let (mut process, lines) = notice_of(command.arg("true"), "1", "OVMF started Linux");
    let expected = [
        "nestedsgx: the boot log ends with:",
        "    snp-emulator: measurement ",
        "    svsm: NestedSGX ",
        "    EFI stub: ",
    ];
    for (index, start) in expected.iter().enumerate() {
        assert!(lines[index].starts_with(start), "{lines:#?}");
    }
    assert!(lines.last().unwrap().contains("loglevel=7"), "{lines:#?}");

    process.signal(Signal::TERM);
    assert_eq!(process.wait().expect_status(128 + 15).errors(), "");
}

#[test]
fn a_boot_that_is_only_slow_reaches_its_program() {
    let folder = scratch();
    let mut command = run(&folder, &["--cpus=1"]);
    command.args(["echo", "done"]);
    let (mut process, lines) = notice_of(&mut command, "0.001", "Linux started init");
    let init = "    nestedsgx-init: loading modules".to_owned();
    assert!(lines.contains(&init), "{lines:#?}");
    assert_eq!(process.finish().expect_status(0).text(), "done\n");
}

#[test]
fn an_own_guest_that_never_speaks_is_reported() {
    let folder = scratch();
    let qemu = folder.path().join("qemu");
    let script = "#!/bin/sh
        [ $1 != --version ] || exec echo QEMU emulator version 10.0.0
        exec sleep 1000";
    fs::write(&qemu, script).unwrap();
    fs::set_permissions(&qemu, Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.path().join("blank"), [0; 512]).unwrap();
    let silent = |options: &[&str]| {
        let mut command = run(&folder, options);
        command.env("NESTEDSGX_QEMU", &qemu);
        command
    };
    let verdict = "nestedsgx: the guest has written no line to its console; its last step was ";

    let mut process = Process::start(silent(&["--disk=blank"]).env(VARIABLE, "0.1"));
    let first = process.error_line();
    assert!(
        first.starts_with(verdict) && first.ends_with(" s ago, when QEMU started"),
        "{first}"
    );
    assert_eq!(process.error_line(), "nestedsgx: the boot log is empty");

    // On a busy machine, a short time runs out before QEMU has started.
    let is_reported = |timeout: &&str| {
        let output = Process::start(&mut silent(&["--disk=blank", "--timeout", timeout])).finish();
        output.expect_status(124).errors().starts_with(verdict)
    };
    assert!(["0.1", "2", "25"].iter().any(is_reported));
}

#[test]
fn a_patience_that_is_no_time_is_named() {
    let folder = scratch();
    for value in ["0", "soon"] {
        Process::start(run(&folder, &[]).arg("true").env(VARIABLE, value))
            .finish()
            .expect_failure(&format!("{VARIABLE} is {value:?}; expected a positive"));
    }
}

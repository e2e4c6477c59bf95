//! Signals, timeouts and the terminal. However a run ends, its QEMU is gone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use system_tests::{Pipe, Process, Signal, eventually, run, scratch};

fn is_running(qemu: Pid) -> bool {
    // An orphan stays a zombie, with no command line, until something reaps it.
    fs::read(format!("/proc/{}/cmdline", qemu.as_raw_nonzero())).is_ok_and(|line| !line.is_empty())
}

/// A run whose kernel never gets as far as init.
fn never_boots(folder: &tempfile::TempDir, options: &[&str]) -> Process {
    let stuck = [
        "--kernel-arg",
        "rdinit=/none",
        "--kernel-arg",
        "rootdelay=1000",
    ];
    Process::start(run(folder, &[&stuck, options].concat()).arg("true"))
}

#[test]
fn signals_reach_a_program_that_does_not_read_its_input() {
    let folder = scratch();
    let script = "trap 'echo interrupted' INT; echo ready; while :; do sleep 1000 & wait; done";
    let mut process = Process::start(run(&folder, &["--cpus=1"]).args(["sh", "-c", script]));
    process.send(vec![0; 4 << 20]);
    assert_eq!(process.line(), "ready");
    let qemu = process.qemu();

    for _ in 0..2 {
        process.signal(Signal::INT);
        assert_eq!(process.line(), "interrupted");
    }
    process.signal(Signal::TERM);
    process.wait().expect_status(128 + 15);
    assert!(!is_running(qemu));
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_reads() {
    let folder = scratch();
    let (_unread, output) = io::pipe().unwrap();
    let mut command = run(&folder, &["--cpus=1"]);
    command.args(["sh", "-c", "head -c 100000 /dev/zero; touch full; exec yes"]);
    let mut process = Process::start_as_it_is(command.stdin(Stdio::null()).stdout(output));
    eventually("the pipe to fill", || {
        fs::metadata(folder.path().join("full")).ok()
    });

    process.signal(Signal::TERM);
    process.wait().expect_status(128 + 15);
}

#[test]
fn a_signal_ends_a_guest_that_does_not_answer() {
    let folder = scratch();
    let mut process =
        Process::start(run(&folder, &["--cpus=1"]).args(["sh", "-c", "echo ready; sleep 1000"]));
    assert_eq!(process.line(), "ready");
    let qemu = process.qemu();

    kill_process(qemu, Signal::STOP).unwrap();
    process.signal(Signal::INT);
    process.wait().expect_status(128 + 2);
    assert!(!is_running(qemu));
}

#[test]
fn a_signal_ends_a_boot() {
    let folder = scratch();
    for (signal, status) in [(Signal::INT, 128 + 2), (Signal::TERM, 128 + 15)] {
        let mut process = never_boots(&folder, &[]);
        let qemu = process.qemu();
        process.signal(signal);
        assert_eq!(process.wait().expect_status(status).errors(), "");
        assert!(!is_running(qemu));
    }
}

#[test]
fn qemu_does_not_outlive_a_killed_run() {
    let folder = scratch();
    let process = never_boots(&folder, &[]);
    let qemu = process.qemu();
    process.signal(Signal::KILL);
    eventually("QEMU to end", || (!is_running(qemu)).then_some(()));
}

#[test]
fn a_timeout_ends_a_boot() {
    let folder = scratch();
    let mut process = never_boots(&folder, &["--timeout", "5"]);
    let qemu = process.qemu();
    let errors = process.wait().expect_status(124).errors();
    assert!(
        errors.starts_with("nestedsgx: the boot did not finish; its last step was ")
            && errors.contains("\nnestedsgx: the boot log ")
            && errors.ends_with("\nnestedsgx: timed out after 5s\n"),
        "{errors}"
    );
    assert!(!is_running(qemu));
}

#[test]
fn a_timeout_ends_a_program_and_keeps_its_writes() {
    let folder = scratch();
    let script = r#"trap '' INT TERM; exec "$BUILD/tests/file-writer" mapped file kept"#;
    // The timeout covers the boot, so a slow machine needs a longer one to get to the program.
    for seconds in ["30", "90", "270"] {
        let mut process = Process::start(
            run(&folder, &["--cpus=1", "--timeout", seconds]).args(["sh", "-c", script]),
        );
        let qemu = process.qemu();
        let output = process.wait().expect_status(124);
        assert!(!is_running(qemu));
        if output.stdout == b"ready\n" {
            return assert_eq!(fs::read(folder.path().join("file")).unwrap(), b"kept");
        }
    }
    panic!("the program never started");
}

#[test]
fn a_terminal_shows_progress_and_passes_lines_and_control_c() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    tcsetwinsize(
        &terminal,
        Winsize {
            ws_row: 30,
            ws_col: 90,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )
    .unwrap();
    let mut screen = Pipe::new(Some(keyboard.try_clone().unwrap()));

    let folder = scratch();
    let mut command = run(&folder, &["--cpus=1"]);
    let script = r#"[ -t 1 ] && stty size; read -r line; echo "got $line"; exec sleep 1000"#;
    command.args(["sh", "-c", script]).env("TERM", "xterm");
    command
        .stdin(terminal.try_clone().unwrap())
        .stdout(terminal.try_clone().unwrap())
        .stderr(terminal);
    let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
    // SAFETY: The closure only makes system calls: it neither allocates nor takes a lock.
    unsafe { command.pre_exec(take_terminal) };
    let mut process = Process::start_as_it_is(&mut command);

    let line = screen.line().unwrap();
    assert!(
        line.contains("nestedsgx: booting the confidential VM"),
        "{line:?}"
    );
    assert!(
        line.ends_with("\r\x1b[K30 90\r"),
        "the progress is not erased: {line:?}"
    );
    keyboard.write_all(b"typed\n").unwrap();
    assert_eq!(screen.line().unwrap(), "typed\r");
    assert_eq!(screen.line().unwrap(), "got typed\r");

    let qemu = process.qemu();
    keyboard.write_all(b"\x03").unwrap();
    process.wait().expect_status(128 + 2);
    assert!(!is_running(qemu));
}

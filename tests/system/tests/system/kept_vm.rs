//! The life of a VM that stays up: `start`, `list`, `stop`, and the ways in which it can die.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{geteuid, kill_process};
use serde_json::json;
use system_tests::{
    Output, Process, Signal, Vms, eventually, free_port, is_running, qemu_of, report_skipped,
    scratch,
};

use crate::run_waits::expect_timeout;

const NEVER_BOOTS: [&str; 2] = ["--kernel-arg=rdinit=/none", "--kernel-arg=rootdelay=1000"];

/// Starts a program that says `ready`, and waits for that.
fn ready(vms: &Vms, options: &[&str], script: &str) -> Process {
    let mut process = Process::start(vms.exec("vm", "/usr", options).args(["sh", "-c", script]));
    assert_eq!(process.line(), "ready");
    process
}

#[test]
fn a_vm_runs_from_start_to_stop_and_leaves_nothing() {
    let (vms, folder, port) = (Vms::default(), scratch(), free_port());
    fs::create_dir(folder.path().join("data")).unwrap();
    let forward = format!("--forward={port}:80");
    let options = [
        "--cpus=1",
        "--epc=16M",
        "--write=data",
        "--stats=stats",
        &forward,
    ];
    let mut start = vms.command(&folder, &[&["start", "vm"], &options[..]].concat());
    // Whoever reads a pipe that `start` has inherited gets its end when `start` returns.
    let (mut inherited, writer) = io::pipe().unwrap();
    let inherit = move || {
        Ok(rustix::io::fcntl_setfd(
            &writer,
            rustix::io::FdFlags::empty(),
        )?)
    };
    // SAFETY: The closure makes one system call, and neither allocates nor takes a lock.
    unsafe { start.pre_exec(inherit) };
    Process::start(&mut start).finish().expect_status(0);
    assert_eq!(inherited.read(&mut [0]).unwrap(), 0);

    let (keeper, mut listed) = (vms.keeper(), vms.list().remove(0));
    let qemu = qemu_of(keeper);
    let started = listed["started"].take();
    let expected = json!({
        "name": "vm", "state": "running", "pid": keeper.as_raw_nonzero(), "started": null,
        "cpus": 1, "memory_bytes": 1 << 30, "epc_bytes": 16 << 20, "resident": false,
        "forwards": [{ "address": "127.0.0.1", "host": port, "guest": 80 }],
        "own_guest": false, "ending": null, "crashed": false,
    });
    assert_eq!(listed, expected);
    let table = vms.nestedsgx(&["list"]).expect_status(0).text();
    assert_eq!(
        Vec::from_iter(table.split_whitespace()).join(" "),
        format!(
            "NAME STATE PID STARTED CPUS MEMORY EPC FORWARDS vm running {} {} 1 1G 16M {port}:80",
            keeper.as_raw_nonzero(),
            started.as_str().unwrap()
        )
    );
    (vms.nestedsgx(&["start", "vm"])).expect_failure("there is a VM named vm already");

    only_its_user_can_reach(&vms);
    a_keeper_that_does_not_answer_is_timed_out(&vms);
    init_recovers_from_the_death_of_its_helpers(&vms);

    // The folder that `start` has named is writable from any working directory.
    let data = folder.path().join("data");
    let script = format!(
        "trap 'echo bye >{}/file; exit 7' TERM; echo ready; sleep 1000 & wait",
        data.display()
    );
    let mut polite = ready(&vms, &[], &script);
    let mut stubborn = ready(&vms, &[], "trap '' TERM; echo ready; sleep 1000");
    // This one has ended, with more output than the link takes ahead of its reader. 1031 is
    // F_SETPIPE_SZ.
    let (mut unread, output) = io::pipe().unwrap();
    let script =
        r#"fcntl STDOUT, 1031, 1 << 20; syswrite STDOUT, "x" x 1e6; open F, ">ended"; exit 4"#;
    let mut command = vms.exec("vm", &folder, &[]);
    command.args(["perl", "-e", script]);
    let mut slow = Process::start_as_it_is(command.stdin(Stdio::null()).stdout(output));
    eventually("the program to end", || {
        folder.path().join("ended").metadata().ok()
    });
    vms.nestedsgx(&[
        "exec",
        "vm",
        "sh",
        "-c",
        "while grep -qx perl /proc/*/comm; do :; done",
    ]);

    assert_eq!(vms.nestedsgx(&["stop", "vm"]).expect_status(0).errors(), "");
    assert_eq!(unread.read_to_end(&mut Vec::new()).unwrap(), 1_000_000);
    slow.wait().expect_status(4);
    assert!(!is_running(keeper) && !is_running(qemu) && vms.is_empty());
    polite.finish().expect_status(7);
    stubborn.finish().expect_status(128 + 9);
    assert_eq!(fs::read(data.join("file")).unwrap(), b"bye\n");
    let stats = fs::read_to_string(folder.path().join("stats")).unwrap();
    assert!(stats.contains("vmpl_switches"), "{stats}");
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

fn only_its_user_can_reach(vms: &Vms) {
    let registry = vms.runtime().join("nestedsgx");
    for folder in [registry.clone(), registry.join("vm")] {
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    }
    if !geteuid().is_root() {
        return report_skipped("kept_vm: another user at the socket", "root");
    }
    // With the folder and the socket opened to all, only the keeper's own check is left. The
    // request is for no writable folder, which the owner gets an answer to.
    let (folder, open_to_all) = (registry.join("vm"), fs::Permissions::from_mode(0o777));
    for path in [&folder.join("socket"), &folder] {
        fs::set_permissions(path, open_to_all.clone()).unwrap();
    }
    let knock = r#"use IO::Socket::UNIX; $SIG{PIPE} = "IGNORE"; $> = shift;
        $keeper = IO::Socket::UNIX->new(Peer => "socket") or die $!;
        syswrite $keeper, "\2\0\0\0\0\0"; print sysread($keeper, $_, 1) ? "answer" : "silence""#;
    let answers = ["0", "65534"].map(|user| {
        let mut perl = Command::new("perl");
        perl.current_dir(&folder).args(["-e", knock, user]);
        Process::start(&mut perl).finish().expect_status(0).text()
    });
    assert_eq!(answers, ["answer", "silence"]);
}

fn init_recovers_from_the_death_of_its_helpers(vms: &Vms) {
    let run = |script: &str| vms.nestedsgx(&["exec", "vm", "--root", "sh", "-c", script]);
    let knock =
        r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("/run/aesmd/aesm.socket") or die'"#;
    let await_only_the_service = || {
        run(knock).expect_status(0);
        let script = r"cat /proc/[0-9]*/stat | grep -Eo '\((sleep|nestedsgx-aesm)\) .|\) Z '";
        let is_alone = || run(script).text() == "(nestedsgx-aesm) S\n";
        eventually("the service, and no stray or zombie", || {
            is_alone().then_some(())
        });
    };
    await_only_the_service();
    let lost = run("sleep 1000 & kill -9 $(grep -l aesm /proc/*/comm | cut -d/ -f3) $PPID; wait");
    lost.expect_failure("the VM vm has lost the program");
    await_only_the_service();
}

fn a_keeper_that_does_not_answer_is_timed_out(vms: &Vms) {
    let keeper = vms.keeper();
    kill_process(keeper, Signal::STOP).unwrap();
    expect_timeout(
        |timeout| vms.command(vms.runtime(), &["exec", "vm", timeout, "true"]),
        |rest| rest == ", while waiting for the VM\n",
    );
    kill_process(keeper, Signal::CONT).unwrap();
}

#[test]
fn a_crash_is_told_to_the_programs_and_once_to_the_next_command() {
    let vms = Vms::default();
    vms.start("vm", &["--cpus=1"]);
    let qemu = qemu_of(vms.keeper());
    let mut bystander = ready(&vms, &[], "echo ready; sleep 1000");
    let crash = [
        "exec",
        "vm",
        "--root",
        "sh",
        "-c",
        "echo c >/proc/sysrq-trigger",
    ];
    let words = "the VM vm has ended: the guest's kernel panicked: sysrq triggered crash";
    vms.nestedsgx(&crash).expect_failure(words);
    bystander.finish().expect_failure(words);

    let listed = vms.nestedsgx(&["list"]).expect_status(0);
    assert!(listed.text().contains("\nvm    ended  "), "{listed:?}");
    assert!(listed.errors().contains(words), "{listed:?}");
    assert!(!is_running(qemu) && vms.is_empty() && vms.list().is_empty());
}

#[test]
fn a_vm_that_is_killed_is_reported_and_its_name_is_free_again() {
    let vms = Vms::default();
    vms.start("vm", &["--cpus=1"]);
    let (keeper, qemu) = (vms.keeper(), qemu_of(vms.keeper()));
    kill_process(keeper, Signal::KILL).unwrap();
    eventually("both to end", || {
        (!is_running(keeper) && !is_running(qemu)).then_some(())
    });
    let again = vms.nestedsgx(&["start", "vm", "--cpus=1"]).expect_status(0);
    let told = "nestedsgx: the last VM named vm has ended: its keeper was killed\n";
    assert_eq!(again.errors(), told);

    kill_process(qemu_of(vms.keeper()), Signal::KILL).unwrap();
    let words = "the VM vm has ended: QEMU failed: signal: 9";
    vms.nestedsgx(&["exec", "vm", "true"]).expect_failure(words);
    vms.list();
    assert!(vms.is_empty());
}

#[test]
fn a_boot_can_be_given_up_in_four_ways_and_none_leaves_anything() {
    let vms = Vms::default();
    let start = |more: &[&str]| {
        let words = [&["start", "vm"], &NEVER_BOOTS[..], more].concat();
        Process::start_as_it_is(vms.command("/", &words).stderr(Stdio::piped()))
    };
    let booting = || {
        let process = start(&[]);
        let state = eventually("the entry", || Some(vms.list().pop()?["state"].take()));
        assert_eq!(state, "starting");
        (process, vms.keeper(), qemu_of(vms.keeper()))
    };

    let (mut process, keeper, qemu) = booting();
    process.signal(Signal::INT);
    process.wait().expect_status(128 + 2);
    assert!(!is_running(keeper) && !is_running(qemu) && vms.is_empty());

    let (mut process, keeper, qemu) = booting();
    vms.nestedsgx(&["stop", "vm"]).expect_status(0);
    assert!(!is_running(keeper) && !is_running(qemu));
    process.wait().expect_status(128 + 15);
    assert!(vms.is_empty());

    let (process, keeper, qemu) = booting();
    process.signal(Signal::KILL);
    eventually("the keeper to follow", || {
        (!is_running(keeper)).then_some(())
    });
    assert!(!is_running(qemu) && vms.is_empty());

    let errors = start(&["--timeout=3"]).wait().expect_status(124).errors();
    assert!(errors.contains("nestedsgx: timed out after 3s"), "{errors}");
    assert!(vms.is_empty());
}

#[test]
fn a_slip_is_named_and_leaves_nothing() {
    let vms = Vms::default();
    let cases: [(&[&str], &str); 6] = [
        (&["exec", "none", "true"], "no VM is named none"),
        (&["exec", "none", "no-such"], "is not found in PATH"),
        (&["start", "vm", "--cpus=0"], "--cpus must be from 1"),
        (&["start", "vm", "--write=none"], "No such file"),
        (&["start", "vm", "--image=/dev/null"], "is not a file"),
        (
            &["start", "vm", "--host=kvm", "--state=s"],
            "is for the emulator",
        ),
    ];
    for (words, complaint) in cases {
        vms.nestedsgx(words).expect_failure(complaint);
    }
    let says = |output: Output, words| assert!(output.errors().contains(words), "{output:?}");
    says(
        vms.nestedsgx(&["start", "../vm"]).expect_status(125),
        "ASCII letters",
    );
    says(
        vms.nestedsgx(&["exec", "vm"]).expect_status(125),
        "<PROGRAM>",
    );
    says(
        vms.nestedsgx(&["stop", "none"]).expect_status(1),
        "no VM is named none",
    );
    assert!(vms.list().is_empty() && vms.is_empty());
}

//! Rust enclaves under Fortanix's stock runner.

use std::{fs, thread};

use sha2::{Digest, Sha256};
use system_tests::{Guest, Process, Signal, build, exchange, free_port, run, scratch};

/// Without the option, the runner would make up a signature if it could not use ours.
const RUNNER: &str = "ftxsgx-runner --signature coresident";
const EXERCISER: &str = "ftxsgx-runner --signature coresident $BUILD/tests/exerciser.sgxs";

// Fields of a SIGSTRUCT.
const MODULUS: std::ops::Range<usize> = 128..512;
const ENCLAVEHASH: std::ops::Range<usize> = 960..992;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The live enclaves, and the EPC pages in use.
fn usage(guest: &mut Guest) -> (u64, u64) {
    let status = guest.status();
    let count = |value: &serde_json::Value| value.as_u64().unwrap();
    (
        count(&status["enclaves"]),
        count(&status["epc"]["pages"]) - count(&status["epc"]["free_pages"]),
    )
}

/// A script that waits for `file` to have a line, unless its writer, the job `$!`, ends first.
fn await_line(file: &str) -> String {
    format!("until [ -s {file} ]; do kill -0 $!; sleep 0.2; done")
}

#[test]
fn hello_runs_its_threads_and_reads_the_identity_that_was_signed() {
    let signature = fs::read(build("samples/hello.sig")).unwrap();
    let expected = format!(
        "Hello from an SGX enclave!\n4 threads found 9592 primes below 100000.\nMRENCLAVE {}\nMRSIGNER  {}\n",
        hex(&signature[ENCLAVEHASH]),
        hex(&Sha256::digest(&signature[MODULUS])),
    );
    for cpus in [1, 2, 4] {
        let seen = Guest::shared(cpus).succeed(&format!("{RUNNER} $BUILD/samples/hello.sgxs"));
        assert_eq!(seen, expected, "on {cpus} vCPUs");
    }
}

/// Where in an SGXS stream the first measured byte of an executable page is.
fn first_byte_of_code(stream: &[u8]) -> usize {
    const RECORD: usize = 64;
    const CHUNK: usize = 256;
    const EXECUTABLE: u8 = 1 << 2;
    let (mut offset, mut page_flags) = (0, 0);
    loop {
        let record = &stream[offset..][..RECORD];
        offset += RECORD;
        match &record[..8] {
            b"EADD\0\0\0\0" => page_flags = record[16],
            b"EEXTEND\0" if page_flags & EXECUTABLE != 0 => return offset,
            b"EEXTEND\0" | b"UNMEASRD" => offset += CHUNK,
            _ => {}
        }
    }
}

#[test]
fn one_changed_byte_of_code_fails_einit_and_the_kernel_says_why() {
    let mut guest = Guest::shared(2);
    let mut enclave = fs::read(build("samples/hello.sgxs")).unwrap();
    let code = first_byte_of_code(&enclave);
    enclave[code] ^= 1;
    fs::write(guest.folder().join("changed.sgxs"), enclave).unwrap();
    fs::copy(
        build("samples/hello.sig"),
        guest.folder().join("changed.sig"),
    )
    .unwrap();

    let before = guest.succeed("dmesg").lines().count();
    let output = guest
        .run(&format!("{RUNNER} changed.sgxs"))
        .expect_status(1);
    assert!(
        output.stdout.is_empty() && output.errors().contains("EINIT"),
        "{output:?}"
    );
    let log = guest.succeed("dmesg");
    let names_reason = |line: &str| line.contains("EINIT") && line.contains("INVALID_MEASUREMENT");
    assert!(log.lines().skip(before).any(names_reason), "{log}");
}

fn an_endless_enclave_can_be_killed(cpus: usize) {
    let mut guest = Guest::shared(cpus);
    let idle = usage(&mut guest);
    // One for each vCPU, so that nothing else runs unless an enclave is preempted.
    let spinners: Vec<_> = (0..cpus)
        .map(|cpu| {
            let file = format!("spin{cpu}");
            let start = format!("taskset -c {cpu} {EXERCISER} spin >{file} &");
            guest.succeed(&format!("{start}\n{}\necho -n $!", await_line(&file)))
        })
        .collect();
    let spinners = spinners.join(" ");

    let ticks = |guest: &mut Guest| guest.status()["monitor"]["tick_exits"].as_u64().unwrap();
    let before = ticks(&mut guest);
    assert_eq!(guest.succeed("sleep 1; echo responsive"), "responsive\n");
    assert!(ticks(&mut guest) > before);
    let busy = usage(&mut guest);
    assert!(
        busy.0 == idle.0 + cpus as u64 && busy.1 > idle.1,
        "{busy:?} after {idle:?}"
    );

    guest.succeed(&format!(
        "kill -KILL {spinners}; for pid in {spinners}; do while [ -e /proc/$pid ]; do sleep 0.1; done; done"
    ));
    system_tests::eventually("the EPC to return", || {
        (usage(&mut guest) == idle).then_some(())
    });
}

#[test]
fn an_endless_enclave_can_be_killed_on_one_vcpu() {
    an_endless_enclave_can_be_killed(1);
}

#[test]
fn an_endless_enclave_can_be_killed_on_two_vcpus() {
    an_endless_enclave_can_be_killed(2);
}

#[test]
fn many_enclaves_live_at_once_and_keep_their_own_memory() {
    const COUNT: u64 = 12;
    let mut guest = Guest::shared(2);
    let idle = usage(&mut guest);
    let seen = guest.succeed(&format!(
        "cd $(mktemp -d)
         for n in $(seq {COUNT}); do mkfifo in$n; {EXERCISER} keep $n <>in$n >$n & pids[n]=$!; done
         for n in $(seq {COUNT}); do until [ -s $n ]; do kill -0 ${{pids[n]}}; sleep 0.5; done; done
         nestedsgx status --json
         for n in $(seq {COUNT}); do echo >in$n; done
         for n in $(seq {COUNT}); do wait ${{pids[n]}}; echo -n \" | $(tail -1 $n)\"; done"
    ));

    let (status, sums) = seen.split_once(" | ").unwrap();
    let status: serde_json::Value = serde_json::from_str(status).unwrap();
    assert_eq!(status["enclaves"], idle.0 + COUNT);
    let expected: Vec<_> = (1..=COUNT)
        .map(|value| (value * 10_000).to_string())
        .collect();
    assert_eq!(sums, expected.join(" | "));
    system_tests::eventually("the EPC to return", || {
        (usage(&mut guest) == idle).then_some(())
    });
}

#[test]
fn threads_of_one_enclave_run_on_several_vcpus() {
    for cpus in [2, 4] {
        let order = Guest::shared(cpus).succeed(&format!("{EXERCISER} relay {cpus} 50"));
        assert_eq!(order.trim_end(), "0123"[..cpus].repeat(50));
    }
}

#[test]
fn a_rust_enclave_is_paged_and_status_shows_it() {
    let mut guest = Guest::small();
    let before = guest.status();
    // Each has a little over 1.5 MiB, so the last ones push the first ones out.
    let seen = guest.succeed(&format!(
        "cd $(mktemp -d)
         for n in $(seq 5); do
             mkfifo in$n; {EXERCISER} keep $n <>in$n >$n & pids[n]=$!; {}
         done
         nestedsgx status --json
         for n in $(seq 5); do echo >in$n; wait ${{pids[n]}}; echo -n \" | $(tail -1 $n)\"; done",
        await_line("$n")
    ));
    let (during, sums) = seen.split_once(" | ").unwrap();
    assert_eq!(sums, "10000 | 20000 | 30000 | 40000 | 50000");

    let during: serde_json::Value = serde_json::from_str(during).unwrap();
    let after = guest.status();
    for (status, field) in [
        (&during, "/epc/resident_pages"),
        (&during, "/epc/evicted_pages"),
        (&after, "/monitor/pages_evicted"),
        (&after, "/monitor/pages_loaded"),
        (&after, "/driver/reclaims"),
    ] {
        let count = |status: &serde_json::Value| status.pointer(field).unwrap().as_u64().unwrap();
        assert!(count(status) > count(&before), "{field} in {status}");
    }
    assert_eq!(after["epc"], before["epc"]);
}

#[test]
fn the_tcp_sample_answers_clients_on_the_host() {
    let (folder, port) = (scratch(), free_port());
    let mut command = run(&folder, &["--forward", &format!("{port}:7878")]);
    let mut server = Process::start(
        command
            .args(RUNNER.split(' '))
            .arg(build("samples/tcp-echo.sgxs")),
    );
    assert_eq!(server.line(), "listening on 127.0.0.1:7878");

    thread::scope(|scope| {
        for client in 0..8 {
            scope.spawn(move || {
                let reply = exchange(port, format!("hello\nclient {client}\n").as_bytes());
                assert_eq!(
                    String::from_utf8_lossy(&reply),
                    format!("HELLO\nCLIENT {client}\n")
                );
            });
        }
    });
    server.signal(Signal::TERM);
    server.wait().expect_status(128 + 15);
}

#[test]
fn status_shows_the_epc_that_was_asked_for() {
    let mut guest = Guest::boot(&["--epc", "34M", "--memory", "3G"]);
    assert_eq!(guest.status()["epc"]["bytes"], 34 << 20);
    let table = guest.succeed("nestedsgx status");
    let has = |row: &str| {
        table
            .lines()
            .any(|line| line.split_whitespace().eq(row.split(' ')))
    };
    assert!(
        has(concat!("monitor version ", env!("CARGO_PKG_VERSION"))) && has("pages 8704"),
        "{table}"
    );

    let kibibytes: u64 = guest
        .succeed("grep MemTotal /proc/meminfo | tr -dc 0-9")
        .parse()
        .unwrap();
    assert!(
        (2500..3072 - 34).contains(&(kibibytes >> 10)),
        "Linux has {kibibytes} KiB"
    );
    guest.power_off().expect_status(0);
}

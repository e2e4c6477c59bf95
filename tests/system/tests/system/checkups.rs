//! `nestedsgx doctor`, `nestedsgx selftest` and the checks of others.

use std::process::Command;

use system_tests::{Guest, ORDER_FUNCTION, Output, Process, build};

fn on_the_host(arguments: &[&str]) -> Output {
    Process::start(Command::new(build("bin/nestedsgx")).args(arguments)).finish()
}

/// The names of the report's rows that have this grade.
pub fn graded(report: &str, grade: &str) -> Vec<String> {
    let rows = report
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let rows = rows.filter(|row| row.get(1) == Some(&grade));
    rows.map(|row| row[0].to_owned()).collect()
}

#[test]
fn the_doctor_finds_this_host_fit_for_the_emulator_only() {
    let report = on_the_host(&["doctor"]).expect_status(0).text();
    assert!(report.contains("The emulator will work here"), "{report}");
    // Whatever the machine is, Debian's QEMU has no planes.
    let report = on_the_host(&["doctor", "--host", "kvm"])
        .expect_status(1)
        .text();
    assert!(graded(&report, "FAIL").contains(&"qemu".into()), "{report}");
    assert!(
        !graded(&report, "FAIL").contains(&"image".into()),
        "{report}"
    );
}

#[test]
fn the_selftest_on_a_host_says_where_it_runs() {
    let errors = on_the_host(&["selftest"]).expect_status(2).errors();
    assert!(
        errors.contains("nestedsgx run -- nestedsgx selftest"),
        "{errors}"
    );
}

#[test]
fn the_doctor_finds_the_guest_ready() {
    let report = Guest::shared(2).succeed("nestedsgx doctor");
    let all = [
        "cpu",
        "kernel",
        "monitor",
        "nosgx",
        "driver",
        "certificates",
    ];
    assert_eq!(graded(&report, "ok"), all, "{report}");
    assert!(report.contains("on the emulator"), "{report}");
}

#[test]
fn the_selftest_passes_and_says_that_this_is_the_emulator() {
    let measurement = on_the_host(&["measure"]).expect_status(0).text();
    let mut guest = Guest::shared(2);
    let report = guest.succeed(&format!("nestedsgx selftest --measurement {measurement}"));
    // On a crowded machine the timers may come late, which is a warning.
    let mut passed = graded(&report, "ok");
    passed.retain(|name| name != "tick" && name != "latency");
    assert_eq!(
        passed,
        [
            "launch",
            "vectors",
            "xcr0",
            "cpuid",
            "rdtsc",
            "shootdown",
            "keys"
        ],
        "{report}"
    );
    assert!(report.contains("late beside a busy enclave"), "{report}");
    assert!(report.contains("says nothing about hardware"), "{report}");

    // No key, chip ID or report ID: the measurement and CPUSVN are the only long numbers.
    let numbers = report
        .split(|c: char| !c.is_ascii_hexdigit())
        .filter(|word| word.len() >= 16);
    assert_eq!(Vec::from_iter(numbers.map(str::len)), [96, 32], "{report}");
    assert_eq!(guest.status()["enclaves"], 0);
}

#[test]
fn on_one_vcpu_the_selftest_skips_the_shootdown() {
    let report = Guest::shared(1).succeed("nestedsgx selftest shootdown");
    assert_eq!(graded(&report, "skip"), ["shootdown"], "{report}");
    assert!(report.contains("  vCPUs         1\n"), "{report}");
}

#[test]
fn the_selftests_own_exception_is_not_logged_as_a_crash() {
    let script = "echo selftest begins >/dev/kmsg; nestedsgx selftest cpuid >&2
        dmesg | sed -n '/selftest begins/,$p'";
    let log = Guest::shared(1).succeed(script);
    assert!(log.contains("selftest begins"), "{log}");
    assert!(!log.contains("did not recover"), "{log}");
}

#[test]
fn the_selftest_catches_a_host_that_breaks_an_assumption_and_does_not_hang() {
    let mut guest = Guest::boot(&["--misbehave", "on-request"]);
    let mut under = |misbehaviours: &[&str], checks: &str| {
        let names = misbehaviours
            .iter()
            .map(|misbehaviour| misbehaviour.split('=').next().unwrap());
        let script = format!(
            r#"{ORDER_FUNCTION}
               for misbehaviour in {}; do order +$misbehaviour; done
               status=0; nestedsgx selftest {checks} || status=$?
               for name in {}; do order -$name; done
               exit $status"#,
            misbehaviours.join(" "),
            Vec::from_iter(names).join(" "),
        );
        guest.run(&script)
    };
    let fails = |output: Output, expected: &[&str], words: &str| {
        let report = output.expect_status(1).text();
        assert_eq!(graded(&report, "FAIL"), expected, "{report}");
        assert!(report.contains(words), "{report}");
    };

    fails(
        under(&["removed-intercepts"], "cpuid rdtsc"),
        &["cpuid"],
        "the processor's own answer",
    );
    fails(
        under(&["rdtsc-intercept"], "cpuid rdtsc"),
        &["rdtsc"],
        "exception 6",
    );
    let report = under(&["late-ticks"], "tick").expect_status(0).text();
    assert_eq!(graded(&report, "warn"), ["tick"], "{report}");
    let report = under(&["late-ticks", "held-timer"], "latency");
    let report = report.expect_status(0).text();
    assert_eq!(graded(&report, "warn"), ["latency"], "{report}");
    let deaf = ["dropped-ticks=2", "dropped-ipis"];
    fails(
        under(&deaf, "tick shootdown"),
        &["tick", "shootdown"],
        "an enclave on CPU 1",
    );
    // This closes the channel to the firmware for good.
    fails(
        under(&["changed-replies"], "cpuid keys"),
        &["keys"],
        "no key for the current CPUSVN",
    );
}

/// The tool's exit status is 0 whatever it finds.
#[test]
fn fortanixs_sgx_detect_finds_a_usable_machine() {
    let report = Guest::shared(2).succeed("$BUILD/tests/sgx-detect --plaintext --verbose");
    for line in [
        "yes SGX instruction set",
        "Total EPC size: 128.0MiB",
        "yes Flexible launch control",
        "yes SGX system software",
        "yes AESM service",
        "yes Debug mode",
        "yes Production mode",
        "yes Production mode (Intel whitelisted)",
        "You're all set to start running SGX programs!",
    ] {
        let is_there = report.lines().any(|it| it.trim() == line);
        assert!(is_there, "{line:?} is missing from: {report}");
    }
}

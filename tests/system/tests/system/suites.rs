//! `tests/run-suites`, through which `make test` runs its parts.

use std::fs;
use std::process::Command;

use system_tests::{Output, Process, checkout, scratch};

const MAKEFILE: &str = "
good:
\t@echo 'test a::b ... ok'; echo 'skipped: c, which needs d'
cargo:
\t@echo 'test e::f ... FAILED'; echo 'test g ... ok'; echo 'test h ... FAILED'; false
script:
\t@echo 'FAILED at i:7: j' >&2; false
unbuilt:
\t@echo 'error: k'; false
panics:
\t@echo 'test l ... FAILED'; echo 'thread l panicked at l.rs:1:'; seq 20
\t@for n in 2 3 4; do echo thread m panicked at m.rs:$$n:; echo; echo why; echo --- boot.log; echo noise; done; false
";

fn run_suites(suites: &[&str]) -> Output {
    let folder = scratch();
    fs::write(folder.path().join("Makefile"), MAKEFILE).unwrap();
    let mut command = Command::new(checkout("tests/run-suites"));
    command.current_dir(&folder).arg("logs").args(suites);
    command.env_clear().env("PATH", "/usr/bin:/bin");
    Process::start(&mut command).finish()
}

fn summary(output: &Output) -> String {
    output.text().rsplit_once("\n\n").unwrap().1.to_owned()
}

#[test]
fn every_suite_runs_and_the_summary_names_what_failed() {
    let output = run_suites(&["cargo", "script", "unbuilt", "good"]).expect_status(1);
    assert!(output.text().contains("test a::b ... ok\n"), "{output:?}");
    assert_eq!(
        summary(&output),
        "\
FAILED  cargo; its output is in logs/cargo.log
            e::f
            h
FAILED  script; its output is in logs/script.log
            FAILED at i:7: j
FAILED  unbuilt; its output is in logs/unbuilt.log
            error: k
            make: *** [Makefile:9: unbuilt] Error 1
ok      good
            skipped: c, which needs d
suites: 1 passed, 3 failed
"
    );
}

#[test]
fn the_summary_shows_how_the_first_panics_begin() {
    let output = run_suites(&["panics"]).expect_status(1);
    let summary = summary(&output);
    let lines: Vec<_> = summary.lines().skip(1).map(str::trim).collect();
    assert_eq!(
        lines.join("|"),
        "l|thread l panicked at l.rs:1:|1|2|3|4|5|6|7|8|9|10|11|\
         thread m panicked at m.rs:2:|why|thread m panicked at m.rs:3:|why|\
         suites: 0 passed, 1 failed"
    );
}

#[test]
fn with_no_failure_it_succeeds() {
    let output = run_suites(&["good"]).expect_status(0);
    assert!(summary(&output).ends_with("suites: 1 passed, 0 failed\n"));
}

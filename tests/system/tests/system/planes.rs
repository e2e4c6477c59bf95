//! Where KVM with planes is awkward, the emulator is too: see `tests/probe/src/scenarios.rs`.

use std::fs;
use std::sync::LazyLock;

use nestedsgx::Installation;
use nestedsgx::vm::{Backend, Finished, Machine};
use system_tests::{Guest, PATIENCE, build};

use crate::checkups::graded;
use crate::emulator::observation;

/// Boots the probe, on a host that misbehaves in these ways.
fn probe(scenario: Option<&str>, misbehave: &[&str]) -> Finished {
    let installation = Installation::at(&build(""));
    let backend = Backend::Emulator {
        rom: installation.emulator().unwrap(),
        image: fs::read(build("tests/probe.igvm")).unwrap().into(),
        epc: Machine::DEFAULT_EPC,
        chip: None,
        throttle: None,
        misbehave: misbehave.iter().map(|way| way.parse().unwrap()).collect(),
    };
    let (qemu, memory) = (installation.qemu().unwrap(), "1G".parse().unwrap());
    let machine = Machine::new(qemu, backend, 2, memory).unwrap();
    let mut launch = machine.launch().unwrap();
    if let Some(name) = scenario {
        launch.option(
            "-fw_cfg",
            format!("name=opt/snp-probe/scenario,string={name}"),
        );
    }
    let run = launch.start(None).unwrap().finish(PATIENCE).unwrap();
    assert!(run.status.is_some(), "the probe hangs: {:#?}", run.log);
    run
}

#[track_caller]
fn saw(run: &Finished, expected: &[(&str, &str)]) {
    for (name, value) in expected {
        assert_eq!(observation(run, name), *value, "{name}\n{:#?}", run.log);
    }
}

#[test]
fn with_small_pages_no_large_page_can_be_validated() {
    let run = probe(None, &["small-pages"]);
    saw(&run, &[("validate large", "Err(Refused(Failure(6)))")]);
}

#[test]
fn vmpl0s_timer_is_not_delivered_while_another_level_runs() {
    saw(
        &probe(Some("timer"), &[]),
        &[
            ("the tick waits for VMPL0's next exit", "true"),
            ("the tick undoes a request for VMPL1", "true"),
            ("the host's own tick brings it", "true"),
        ],
    );
}

#[test]
fn a_held_timer_misses_the_guests_next_visit() {
    for (misbehave, visits) in [(&[][..], "[1, 0]"), (&["held-timer"], "[0, 1]")] {
        let run = probe(Some("guest-timer"), misbehave);
        saw(&run, &[("timer interrupts in two visits", visits)]);
    }
}

/// Each pair says whether VMPL1 and VMPL3 ran. VMPL1 has been preempted, and VMPL0 asks for VMPL3.
#[test]
fn a_run_request_stops_only_the_calling_level() {
    saw(
        &probe(Some("run-request"), &[]),
        &[
            ("VMPL1 is preempted", "true"),
            ("first request", "[true, false]"),
            ("second request", "[false, true]"),
            ("HLT", "[false, false]"),
        ],
    );
}

/// The probe goes on only once it has seen the level run after its Destroy.
static DESTROYED: LazyLock<Finished> =
    LazyLock::new(|| probe(Some("destroy"), &["late-destroy", "parked-wakeups"]));

#[test]
fn ap_destroy_does_not_wait_but_a_write_to_the_running_vmsa_does() {
    saw(
        &DESTROYED,
        &[
            ("the VMSA held the last state", "true"),
            ("SVME", "false"),
            ("RMPADJUST after the write", "Ok(())"),
        ],
    );
}

#[test]
fn asking_for_a_destroyed_level_stops_the_vm() {
    let reason = "APIC ID 2 asked to run VMPL1, which has no VMSA";
    assert_eq!(DESTROYED.log.stopped(), Some(reason));
}

#[test]
fn a_vmsa_whose_svme_was_cleared_while_it_ran_does_not_run_again() {
    let reason = "VMRUN failed: the VMSA at 0x4046000 has a bad EFER, VMPL or XCR0";
    assert_eq!(probe(Some("clear-svme"), &[]).log.stopped(), Some(reason));
}

#[test]
fn rmpadjust_of_a_running_vmsa_stops_the_vm() {
    let reason = "RMPADJUST while APIC ID 2 is running the VMSA at 0x4046000: \
                  what hardware does then is unknown";
    assert_eq!(probe(Some("rmpadjust"), &[]).log.stopped(), Some(reason));
}

/// OVMF destroys and deletes each AP several times, and Linux replaces one that comes back online.
/// The VM is small, because every 4 KiB of it take several exits to validate.
#[test]
fn linux_and_enclaves_run_on_a_host_as_awkward_as_kvm() {
    const WAYS: [&str; 3] = ["small-pages", "held-timer", "late-destroy"];
    let mut options = vec!["--epc=8M", "--memory=512M"];
    options.extend(WAYS.iter().flat_map(|way| ["--misbehave", way]));
    let mut guest = Guest::boot(&options);
    guest.succeed("for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done");

    let report = guest.succeed("nestedsgx selftest");
    assert_eq!(graded(&report, "skip"), [""; 0], "{report}");
    let log = fs::read_to_string(guest.folder().join("boot.log")).unwrap();
    for way in WAYS {
        assert!(
            log.contains(&format!("misbehaved: {way}\n")),
            "{way}\n{log}"
        );
    }
}

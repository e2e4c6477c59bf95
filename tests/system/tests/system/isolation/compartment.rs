//! A hostile program in the monitor's compartment (`tests/hostile-compartment`).

use std::fs::{self, File};
use std::path::PathBuf;

use nestedsgx::vm::{Backend, Machine};
use nestedsgx::{Installation, Size};
use system_tests::{Guest, build, eventually, scratch};

use super::Mode;

/// The cases of `tests/guest/bad-kernel/compartment.c`. The last two each end the compartment.
pub const CASES: &[&str] = &[
    "a_compartment_gets_requests_and_random_bytes",
    "a_compartment_and_an_enclave_keep_their_own_registers",
    "an_endless_loop_ends_only_the_compartment",
    "an_enclave_keeps_its_result_while_the_compartment_crashes",
];
const ENDED: &str = "svsm: the compartment has ended: ";

fn image() -> PathBuf {
    build("tests/hostile-compartment.igvm")
}

fn reasons(log: &str) -> Vec<&str> {
    Vec::from_iter(
        log.lines()
            .filter_map(|line| line.trim_end().strip_prefix(ENDED)),
    )
}

/// Boots until the monitor is about to start the guest, and returns its log.
fn boot_with(attack: &str) -> String {
    const MARKER: &[u8] = b"the attack to make:";
    let mut image = fs::read(image()).unwrap();
    let place = image
        .windows(MARKER.len())
        .position(|bytes| bytes == MARKER)
        .unwrap();
    image[place + MARKER.len()..][..attack.len()].copy_from_slice(attack.as_bytes());
    let installation = Installation::at(&build(""));
    let backend = Backend::Emulator {
        rom: installation.emulator().unwrap(),
        image: image.into(),
        epc: Size::mib(2),
        chip: None,
        throttle: None,
        misbehave: Vec::new(),
    };
    let machine = Machine::new(installation.qemu().unwrap(), backend, 1, Size::mib(512)).unwrap();
    let folder = scratch();
    let path = folder.path().join("boot.log");
    let mut vm = machine
        .launch()
        .unwrap()
        .start(File::create(&path).ok())
        .unwrap();
    eventually("the end of the monitor's boot", || {
        let log = fs::read_to_string(&path).unwrap();
        assert!(!vm.has_ended().unwrap(), "{attack}: {log}");
        log.contains("svsm: NestedSGX").then_some(log)
    })
}

#[test]
fn each_attack_ends_the_compartment_and_the_monitor_boots_on() {
    assert_eq!(reasons(&boot_with("")), [""; 0]);
    let reads = [
        "read the monitor",
        "read its keys",
        "read its entry page",
        "read the guest",
        "read the EPC",
        "read a physical address",
        "read past the message",
    ];
    let endings: [(&str, &[&str]); 8] = [
        ("exception 14", &reads),
        (
            "exception 14",
            &[
                "write its own code",
                "run the message",
                "overflow the stack",
            ],
        ),
        ("exception 13", &["change CR3", "write a port", "interrupt"]),
        ("exception 29", &["ask CPUID"]),
        (
            "exception 6",
            &["get a seal key", "call Linux", "use AVX", "reply too much"],
        ),
        ("exception 1", &["step"]),
        ("the TPM's key is too long", &["make a long key"]),
        ("it does not reply", &["draw for ever"]),
    ];
    for (reason, attacks) in endings {
        for attack in attacks {
            assert_eq!(reasons(&boot_with(attack)), [reason], "{attack}");
        }
    }
}

/// Afterwards the sample's enclave still gets a quote, so the monitor's keys are as they were.
fn run_cases(cpus: &str, cases: &[&str], reason: &str) {
    let mut guest = Guest::boot(&[cpus, "--image", image().to_str().unwrap()]);
    guest.succeed(r#"insmod "$BUILD/tests/bad_kernel.ko""#);
    for case in cases {
        let output = guest.run(&Mode::Switching.script(case)).expect_status(0);
        Mode::Switching.expect_passed(case, &output);
    }
    let quote = guest.succeed(
        r#"nestedsgx-quote serve ftxsgx-runner --signature coresident "$BUILD/samples/quote.sgxs" 01 >quote
        nestedsgx inspect quote"#,
    );
    assert!(
        quote.contains(&crate::attestation::mrenclave("quote")),
        "{quote}"
    );
    let log = fs::read_to_string(guest.folder().join("boot.log")).unwrap();
    assert_eq!(reasons(&log), [reason]);
}

#[test]
fn a_compartment_shares_one_vcpu_with_an_enclave_until_it_never_replies() {
    run_cases("--cpus=1", &CASES[..3], "it does not reply");
}

#[test]
fn enclaves_keep_their_results_while_the_compartment_crashes() {
    run_cases("--cpus=2", &CASES[3..], "exception 14");
}

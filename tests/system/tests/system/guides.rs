//! The commands of the README and of the guides, as the pages give them. The guide to upgrading has
//! its test in `attestation/upgrading.rs`, which does more with its guests.

use std::fs;
use std::os::unix::fs::symlink;

use manual::guide::{Place, Step, steps};
use system_tests::{Process, Reader, build, checkout, guide, guides, shell_set_up};

use crate::attestation::mrenclave;

fn follow(name: &str, preparation: &str) {
    let steps = guide(name);
    assert!(steps.iter().any(|step| step.output.is_some()));
    Reader::default().follow(preparation, &steps);
}

#[test]
fn no_guide_lacks_a_test() {
    let tests = [
        include_str!("guides.rs"),
        include_str!("attestation/upgrading.rs"),
    ]
    .concat();
    for page in fs::read_dir(checkout("docs/guides")).unwrap() {
        let page = page.unwrap().path();
        let name = format!("{:?}", page.file_stem().unwrap());
        let calls = [
            format!("({name}"),
            format!("(&[{name}"),
            format!("{name}])"),
        ];
        assert!(calls.iter().any(|call| tests.contains(call)), "{page:?}");
    }
}

/// The steps of `make demo` before its last would replace samples that other tests are using.
#[test]
fn the_demo_prints_what_the_readme_shows() {
    let page = fs::read_to_string(checkout("README.md")).unwrap();
    let mut demo = steps(page.split_once("```console").unwrap().0);
    assert_eq!(demo[0].script, "make demo\n");
    assert!(demo[0].output.is_some());
    demo[0].script = "make demo-run\n".into();
    let text = Reader::default().follow("", &demo);
    let (run, verdict) = text.split_once("Verifying").unwrap();
    assert!(run.starts_with("Hello from an SGX enclave!"), "{text}");
    assert!(verdict.contains(&mrenclave("quote")), "{text}");
}

#[test]
fn getting_started() {
    follow("getting-started", "");
}

#[test]
fn installing() {
    follow("installing", "");
}

#[test]
fn cargo() {
    let target = "export RUSTFLAGS=--sysroot=$PWD/build/tests/sysroot; unset CARGO_TARGET_DIR";
    follow("cargo", &format!("{}{target}", shell_set_up()));
}

/// The reader has an installation and no checkout. Their Rust has no switch for unstable features.
#[test]
fn service_and_operating() {
    let preparation = r#"make install PREFIX=~/.local >/dev/null
        export PATH=~/.local/bin:$PATH
        export CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUSTFLAGS=--sysroot=$(realpath build/tests/sysroot)
        # pip reuses the crates that the package's own tests have compiled.
        export MATURIN_PEP517_ARGS="--target-dir ${CARGO_TARGET_DIR:-$REAL_CHECKOUT/target}"
        fixtures=$(realpath build) packages=$(realpath build/tests/dist)
        rm build samples
        unset CARGO_TARGET_DIR NESTEDSGX_BUILD RUSTC_BOOTSTRAP"#;
    let mut steps = guides(&["service", "operating"]);
    let place = steps
        .iter()
        .position(|step| step.heading == "Read the metrics");
    let beyond = Step {
        heading: "Beyond the guide".into(),
        place: Place::Host,
        script: ". \"$REAL_CHECKOUT/tests/guest/beyond-the-guide\"\n".into(),
        output: Some("In a…\ntrusted\ntrusted\nThe…\ntrusted\ntrusted\nA…\n1\n".into()),
    };
    steps.insert(place.unwrap(), beyond);
    let reboot = steps
        .iter()
        .position(|step| step.script.contains("systemctl reboot"));
    let log = Step {
        heading: "The log after the reboot".into(),
        place: Place::Host,
        script: ". \"$REAL_CHECKOUT/tests/guest/log-after-reboot\"\n".into(),
        output: Some(
            "trusted\n lock code_bytes=… grace=30\npath=\"/usr/bin/ftxsgx-runner\"\n".into(),
        ),
    };
    steps.insert(reboot.unwrap() + 1, log);
    Reader::default().follow(preparation, &steps);
}

#[test]
fn sealing() {
    follow("sealing", &shell_set_up());
}

#[test]
fn attested_tls() {
    follow("attested-tls", &shell_set_up());
}

#[test]
fn checking_the_monitor() {
    follow("checking-the-monitor", &shell_set_up());
}

#[test]
fn measured_boot() {
    follow("measured-boot", &shell_set_up());
}

#[test]
fn protected_log() {
    follow("protected-log", &shell_set_up());
}

#[test]
fn migrating() {
    assert_eq!(guide("migrating"), [], "a step that can run needs a test");
}

#[test]
fn real_host() {
    follow("real-host", &shell_set_up());
}

#[test]
fn troubleshooting() {
    follow("troubleshooting", &shell_set_up());
}

/// The guest of `tests/guest/own-guest` stands in for Debian. It has loaded `qemu_fw_cfg`, and its
/// console takes one line at a time, so its disk holds the guest's commands.
#[test]
fn own_guest() {
    let (reader, steps) = (Reader::default(), guide("own-guest"));
    let [boot, inside] = &steps[..] else {
        panic!("{steps:?}");
    };
    assert_eq!(inside.place, Place::Guest);
    let path = |name| reader.folder().join(name);
    symlink(build("lib/nestedsgx/vmlinuz"), path("vmlinuz")).unwrap();
    symlink(build("tests/own-initrd.cpio"), path("initrd.img")).unwrap();
    fs::write(path("root.img"), format!("{:4096}", inside.script)).unwrap();

    let boot = format!("{}exec {}", shell_set_up(), boot.script);
    let mut console = Process::start(&mut reader.shell(&boot));
    while !console.line().trim_end().ends_with("ready") {}
    console.send("modprobe() { :; }; insmod /nestedsgx.ko; eval \"$(cat /dev/vda)\"\n");
    console.send("echo o >/proc/sysrq-trigger\n");
    let printed = console.wait().expect_status(0).text().replace('\r', "");
    assert!(
        inside.accepts(&printed) && printed.contains("\nstatus 0\n"),
        "{printed}"
    );
}

//! The vTPM and the measured boot. Most tests share the guest of [`guest`].

mod boot;
mod tools;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use system_tests::{Guest, Output, Process, SharedGuest, build, scratch};

/// The state folder of the chip that all these guests run on.
pub static CHIP: LazyLock<PathBuf> = LazyLock::new(|| scratch().keep().join("chip"));

pub fn image() -> PathBuf {
    build("lib/nestedsgx/nestedsgx-tpm.igvm")
}

/// A guest with the unsigned image. No test extends PCRs 0 to 9 in it.
fn guest() -> SharedGuest {
    static GUEST: Mutex<Option<Guest>> = Mutex::new(None);
    let image = image();
    let [chip, image] = [&*CHIP, &image].map(|path| path.to_str().unwrap());
    SharedGuest::borrow(&GUEST, &["--tpm", "--state", chip, "--image", image])
}

/// Runs the command on the host.
pub fn nestedsgx(folder: &Path, words: &[&str]) -> Output {
    let mut command = Command::new(build("bin/nestedsgx"));
    Process::start(command.current_dir(folder).args(words)).finish()
}

/// A host that adds devices of its own: a QEMU for `NESTEDSGX_QEMU`, with more options for a VM.
fn qemu_with(folder: &Path, options: &str) -> PathBuf {
    let (path, qemu) = (
        folder.join("qemu"),
        build("lib/nestedsgx/qemu-system-x86_64"),
    );
    let script =
        format!("#!/bin/sh\n[ $# -lt 3 ] || set -- \"$@\" {options}\nexec {qemu:?} \"$@\"\n");
    fs::write(&path, script).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

#[test]
fn only_the_second_image_has_the_libraries_and_it_records_them() {
    let components = |image: &Path| {
        let output = nestedsgx(
            Path::new("/"),
            &["inspect", "--json", image.to_str().unwrap()],
        );
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["components"].take()
    };
    let lines: Vec<String> = serde_json::from_value(components(&image())).unwrap();
    let licences = [
        ("libtpms", "BSD-3-Clause"),
        ("openssl", "Apache-2.0"),
        ("musl", "MIT"),
    ];
    assert_eq!(lines.len(), licences.len(), "{lines:?}");
    for (line, (name, licence)) in lines.iter().zip(licences) {
        let words = Vec::from_iter(line.split(' '));
        assert!(
            words[1].starts_with(char::is_numeric) && words[2].starts_with("sha256:"),
            "{line}"
        );
        assert_eq!([words[0], words[3]], [name, licence]);
    }

    let plain = build("lib/nestedsgx/nestedsgx.igvm");
    assert!(components(&plain).is_null());
    let has_tpm_code = |path: &Path| {
        fs::read(path)
            .unwrap()
            .windows(7)
            .any(|bytes| bytes == b"libtpms")
    };
    assert!(has_tpm_code(&image()) && !has_tpm_code(&plain));
    let words = [
        "run",
        "--tpm",
        "--image",
        plain.to_str().unwrap(),
        "--",
        "true",
    ];
    nestedsgx(scratch().path(), &words).expect_failure("has no TPM");
}

#[test]
fn a_guest_without_the_tpm_says_what_to_do() {
    let output = Guest::shared(1).run(&format!(
        "nestedsgx attest-boot --nonce {}",
        "00".repeat(64)
    ));
    assert!(
        output
            .expect_status(1)
            .errors()
            .contains("started with --tpm")
    );
}

/// OVMF prefers that TPM and never starts ours, whose PCRs any kernel could then fill as it likes.
#[test]
fn a_host_that_offers_ovmf_a_tpm_1_2_ends_the_vtpm() {
    let folder = scratch();
    let mut swtpm = Command::new("swtpm");
    swtpm.current_dir(&folder).args([
        "socket",
        "--tpmstate",
        "dir=.",
        "--ctrl",
        "type=unixio,path=socket",
    ]);
    let _swtpm = Process::start(&mut swtpm);
    system_tests::eventually("swtpm's socket", || {
        folder.path().join("socket").metadata().ok()
    });
    let devices = "-chardev socket,id=old,path=socket -tpmdev emulator,id=old,chardev=old -device tpm-tis,tpmdev=old";

    let mut run = system_tests::run(&folder, &["--tpm", "--cpus=1", "--boot-log=boot.log"]);
    run.env("NESTEDSGX_QEMU", qemu_with(folder.path(), devices))
        .arg("true");
    Process::start(&mut run)
        .finish()
        .expect_failure("the guest has no working TPM");
    let log = fs::read_to_string(folder.path().join("boot.log")).unwrap();
    assert!(
        log.contains("the compartment has ended: the firmware did not start the TPM"),
        "{log}"
    );
    assert!(!log.contains("Measured initrd"), "{log}");
}

/// A host can bring that about too, and OVMF would then fall back on its legacy loader.
#[test]
fn an_ovmf_that_overlooks_the_kernels_loader_stops() {
    const ANNOUNCEMENT: &[u8] = b"\x04\0\x30\0\0\0\0\0\xff\x77\xd1\x3d";
    let (folder, mut bytes) = (scratch(), fs::read(image()).unwrap());
    let place = bytes
        .windows(ANNOUNCEMENT.len())
        .position(|bytes| bytes == ANNOUNCEMENT);
    bytes[place.unwrap()] = 0;
    fs::write(folder.path().join("image"), bytes).unwrap();
    let words = ["run", "--tpm", "--cpus=1", "--image=image", "--", "true"];
    nestedsgx(folder.path(), &words).expect_failure("the VM was stopped");
}

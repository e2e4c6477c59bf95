//! `measure --tpm`, `attest-boot` and `verify-boot`.

use serde_json::Value;

use super::*;

const NONCE: &str = "5a";

fn nonce(byte: &str) -> String {
    byte.repeat(64)
}

/// The evidence of the shared guest.
static EVIDENCE: LazyLock<Value> = LazyLock::new(|| {
    let text = guest().succeed(&format!("nestedsgx attest-boot --nonce {}", nonce(NONCE)));
    serde_json::from_str(&text).unwrap()
});

fn measure(folder: &Path, options: &str) -> String {
    let words = Vec::from_iter(
        ["measure", "--tpm"]
            .into_iter()
            .chain(options.split_whitespace()),
    );
    nestedsgx(folder, &words).expect_status(0).text()
}

fn verify_for(nonce: &str, evidence: &Value, policy: &str) -> Value {
    let (folder, root) = (scratch(), CHIP.join("ark.pem"));
    fs::write(folder.path().join("evidence"), evidence.to_string()).unwrap();
    fs::write(folder.path().join("policy"), policy).unwrap();
    let mut words = vec!["verify-boot", "evidence", "--policy", "policy", "--json"];
    words.extend(["--nonce", nonce, "--trust-root", root.to_str().unwrap()]);
    let output = nestedsgx(folder.path(), &words);
    let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
    output.expect_status(if verdict["trusted"] == true { 0 } else { 1 });
    verdict
}

fn verify(evidence: &Value, policy: &str) -> Value {
    verify_for(&nonce(NONCE), evidence, policy)
}

#[test]
fn the_boot_meets_the_policy_that_was_measured_from_the_files_but_only_for_its_nonce() {
    let policy = measure(Path::new("/"), "");
    let verdict = verify(&EVIDENCE, &policy);
    assert_eq!(verdict["boot_name"], "run", "{verdict:#}");
    let seen = guest().succeed("cat /proc/cmdline");
    assert_eq!(
        seen,
        format!(
            "initrd=initrd {}\n",
            verdict["command_line"].as_str().unwrap()
        )
    );
    assert_eq!(verdict["pcr1_checked"], false);

    assert_eq!(
        verify_for(&nonce("5b"), &EVIDENCE, &policy)["reason"],
        "nonce_mismatch"
    );
    let pinned = |pcr: &Value| policy.replace("name = \"run\"", &format!("pcr1 = {pcr}"));
    assert_eq!(
        verify(&EVIDENCE, &pinned(&verdict["pcr1"]))["pcr1_checked"],
        true
    );
    assert_eq!(
        verify(&EVIDENCE, &pinned(&verdict["pcrs"][2]))["reason"],
        "pcr1_mismatch"
    );
}

/// Copies a file of the build folder, with one bit changed in the first place that has `text`.
fn copy_changed(file: &str, text: &[u8], copy: &Path) {
    let mut bytes = fs::read(build(file)).unwrap();
    let place = bytes
        .windows(text.len())
        .position(|bytes| bytes == text)
        .unwrap();
    bytes[place + text.len() - 1] ^= 1;
    fs::write(copy, bytes).unwrap();
}

/// Boots a kernel and an initrd that each have a changed byte, and returns the evidence. The host
/// also offers an option ROM, which OVMF must not run.
fn evidence_of_changed_boot(folder: &Path) -> Value {
    copy_changed(
        "lib/nestedsgx/vmlinuz",
        b"debian-kernel",
        &folder.join("kernel"),
    );
    copy_changed(
        "tests/own-initrd.cpio",
        b"# The init of a guest",
        &folder.join("initrd"),
    );
    let script = format!(
        r#"for module in /for-tpm/modules/*/*; do insmod $module; done
        mount -t securityfs securityfs /sys/kernel/security; mount -t configfs configfs /sys/kernel/config
        export NESTEDSGX_CERTS=/certs; mkdir /certs
        for name in vcek ask; do
            cat /sys/firmware/qemu_fw_cfg/by_name/opt/nestedsgx/certs/$name.der/raw >/certs/$name.der
        done
        echo evidence; nestedsgx attest-boot --nonce {}"#,
        nonce(NONCE)
    );
    fs::write(folder.join("script"), format!("{script:4096}")).unwrap();
    let image = image();
    let mut options = vec![
        "--tpm",
        "--state",
        CHIP.to_str().unwrap(),
        "--image",
        image.to_str().unwrap(),
    ];
    options.extend(["--kernel=kernel", "--initrd=initrd", "--disk=script"]);
    options.extend(["--kernel-arg=script=/dev/vda", "--kernel-arg=loglevel=1"]);
    let mut run = system_tests::run(folder, &options);
    let mut vm = Process::start(run.env("NESTEDSGX_QEMU", qemu_with(folder, "-device e1000")));
    while !vm.line().trim_end().ends_with("evidence") {}
    let lines = std::iter::repeat_with(|| vm.line());
    let text = String::from_iter(lines.take_while(|line| !line.trim_end().ends_with("ready")));
    serde_json::from_str(&text).expect(&text)
}

#[test]
fn one_changed_byte_and_another_vms_tpm_are_refused_by_name() {
    // The first guest makes the chip's folder.
    let other = &*EVIDENCE;
    let folder = scratch();
    let evidence = evidence_of_changed_boot(folder.path());
    fs::copy(
        build("lib/nestedsgx/vmlinuz"),
        folder.path().join("old-kernel"),
    )
    .unwrap();
    fs::copy(
        build("tests/own-initrd.cpio"),
        folder.path().join("old-initrd"),
    )
    .unwrap();
    let policy = |kernel, initrd, level| {
        let arguments = format!("--kernel-arg script=/dev/vda --kernel-arg loglevel={level}");
        measure(
            folder.path(),
            &format!("--kernel {kernel} --initrd {initrd} {arguments}"),
        )
    };

    let own_policy = policy("kernel", "initrd", 1);
    let verdict = verify(&evidence, &own_policy);
    assert_eq!(verdict["trusted"], true, "{verdict:#}");
    for (policy, reason, found) in [
        (
            policy("old-kernel", "initrd", 1),
            "kernel_mismatch",
            "kernel",
        ),
        (
            policy("kernel", "old-initrd", 1),
            "initrd_mismatch",
            "initrd",
        ),
        (
            policy("kernel", "initrd", 0),
            "command_line_mismatch",
            "command_line",
        ),
    ] {
        let refusal = verify(&evidence, &policy);
        assert_eq!(
            [&refusal["reason"], &refusal["found"]],
            [&reason.into(), &verdict[found]]
        );
    }

    // This VM would like to pass for the other, whose report is for the same chip, image and nonce.
    let mut borrowed = other.clone();
    for key in ["report", "manifest"] {
        borrowed[key] = evidence[key].clone();
    }
    let others_policy = measure(Path::new("/"), "");
    assert_eq!(verify(&borrowed, &others_policy)["reason"], "tpm_mismatch");
    assert_ne!(
        verdict["endorsement_key"],
        verify(other, &others_policy)["endorsement_key"]
    );
}

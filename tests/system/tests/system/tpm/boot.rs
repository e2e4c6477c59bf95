//! `measure --tpm`, `attest-boot` and `verify-boot`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};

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

fn verify_for(options: &[&str], evidence: &Value, policy: &str) -> Value {
    let (folder, root) = (scratch(), CHIP.join("ark.pem"));
    fs::write(folder.path().join("evidence"), evidence.to_string()).unwrap();
    fs::write(folder.path().join("policy"), policy).unwrap();
    let mut words = vec!["verify-boot", "evidence", "--policy", "policy", "--json"];
    words.extend(
        ["--trust-root", root.to_str().unwrap()]
            .iter()
            .chain(options),
    );
    let output = nestedsgx(folder.path(), &words);
    let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
    output.expect_status(if verdict["trusted"] == true { 0 } else { 1 });
    verdict
}

fn verify(evidence: &Value, policy: &str) -> Value {
    verify_for(&["--nonce", &nonce(NONCE)], evidence, policy)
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
        verify_for(&["--nonce", &nonce("5b")], &EVIDENCE, &policy)["reason"],
        "nonce_mismatch"
    );
    assert_eq!(
        verify_for(&["--nonce", &nonce(NONCE), "--locked"], &EVIDENCE, &policy)["reason"],
        "not_locked"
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

#[test]
fn evidence_that_is_cut_short_or_endless_is_unreadable() {
    let (folder, text) = (scratch(), EVIDENCE.to_string());
    fs::write(folder.path().join("half"), &text[..text.len() / 2]).unwrap();
    for (file, words) in [
        ("half", "the evidence is cut short [malformed]"),
        ("/dev/zero", "[too_large]"),
    ] {
        let output = nestedsgx(
            folder.path(),
            &["verify-boot", file, "--nonce", &nonce(NONCE)],
        );
        assert!(output.expect_status(2).errors().contains(words), "{file}");
    }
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

/// Boots the guest of `tests/guest/own-guest` on a host with more `devices`. The guest runs
/// `commands`, and then gives its evidence.
fn evidence_of_own_guest(folder: &Path, options: &[&str], devices: &str, commands: &str) -> Value {
    let script = format!(
        r#"for module in /for-tpm/modules/*/*; do insmod $module; done
        mount -t securityfs securityfs /sys/kernel/security; mount -t configfs configfs /sys/kernel/config
        export NESTEDSGX_CERTS=/certs; mkdir /certs
        for name in vcek ask; do
            cat /sys/firmware/qemu_fw_cfg/by_name/opt/nestedsgx/certs/$name.der/raw >/certs/$name.der
        done
        {commands}
        echo evidence; nestedsgx attest-boot --nonce {}"#,
        nonce(NONCE)
    );
    fs::write(folder.join("script"), format!("{script:4096}")).unwrap();
    let image = image();
    let [chip, image] = [&*CHIP, &image].map(|path| path.to_str().unwrap());
    let usual = ["--tpm", "--state", chip, "--image", image, "--disk=script"];
    let mut run = system_tests::run(folder, &[&usual, options].concat());
    let mut vm = Process::start(run.env("NESTEDSGX_QEMU", qemu_with(folder, devices)));
    while !vm.line().trim_end().ends_with("evidence") {}
    let lines = std::iter::repeat_with(|| vm.line());
    let text = String::from_iter(lines.take_while(|line| !line.trim_end().ends_with("ready")));
    serde_json::from_str(&text).expect(&text)
}

#[test]
fn one_changed_byte_and_another_vms_tpm_are_refused_by_name() {
    let other = &*EVIDENCE;
    let folder = scratch();
    copy_changed(
        "lib/nestedsgx/vmlinuz",
        b"debian-kernel",
        &folder.path().join("kernel"),
    );
    copy_changed(
        "tests/own-initrd.cpio",
        b"# The init of a guest",
        &folder.path().join("initrd"),
    );
    let options = [
        "--kernel=kernel",
        "--initrd=initrd",
        "--kernel-arg=script=/dev/vda",
        "--kernel-arg=loglevel=1",
    ];
    let evidence = evidence_of_own_guest(folder.path(), &options, "", "");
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

fn utf16(text: &str) -> Vec<u8> {
    Vec::from_iter(text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes))
}

/// The file from which OVMF restores its variables. They make it start `\\kernel` of the same disk as
/// a SysPrep option, which leaves PCR 4 as the loader would.
fn variables(load_options: &str) -> Vec<u8> {
    const GLOBAL: &[u8] = b"\x61\xdf\xe4\x8b\xca\x93\xd2\x11\xaa\x0d\x00\xe0\x98\x03\x2b\x8c";
    const KEPT_AND_VISIBLE: &[u8] = &[7, 0, 0, 0];
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let variable = |name, value: &[u8]| {
        [
            &sized(&utf16(name)),
            GLOBAL,
            KEPT_AND_VISIBLE,
            &sized(value),
        ]
        .concat()
    };
    // EFI_LOAD_OPTION: active, a device path of 24 bytes, an empty description, and that path.
    let option = [
        &[1, 0, 0, 0, 24, 0, 0, 0, 4, 4, 20, 0],
        &utf16("\\kernel")[..],
        &[0x7F, 0xFF, 4, 0],
    ]
    .concat();
    let option = [option, utf16(load_options)].concat();
    [
        variable("SysPrep0000", &option),
        variable("SysPrepOrder", &[0, 0]),
    ]
    .concat()
}

#[test]
fn an_initrd_that_was_not_measured_cannot_add_the_missing_event() {
    const LINE: &str = "nosgx console=ttyS0 noxsaves no_timer_check loglevel=1 script=/dev/vda";
    let folder = scratch();
    let [disk, genuine] = ["disk", "genuine"].map(|name| folder.path().join(name));
    fs::create_dir(&disk).unwrap();
    fs::copy(build("lib/nestedsgx/vmlinuz"), disk.join("kernel")).unwrap();
    fs::copy(build("tests/own-initrd.cpio"), disk.join("initrd")).unwrap();
    fs::write(
        disk.join("NvVars"),
        variables(&format!("initrd=initrd {LINE}")),
    )
    .unwrap();
    fs::write(genuine, "the genuine initrd").unwrap();

    let digest = hex::encode(Sha256::digest("the genuine initrd"));
    let bytes = |hex: String| hex::decode(hex.replace(' ', "")).unwrap();
    let extend = bytes(format!(
        "8002 00000041 00000182 00000009 00000009 40000009 0000 00 0000 00000001 000b {digest}"
    ));
    let commands = format!(
        "echo {} | base64 -d >/dev/tpm0",
        BASE64_STANDARD.encode(extend)
    );
    let event = bytes(format!("09000000 06000000 01000000 0b00 {digest} 00000000"));
    let devices = "-drive if=none,id=host,format=raw,readonly=on,file=fat:disk \
        -device virtio-blk-pci,drive=host,iommu_platform=on,disable-legacy=on";
    let mut evidence = evidence_of_own_guest(folder.path(), &[], devices, &commands);
    let log = BASE64_STANDARD
        .decode(evidence["event_log"].as_str().unwrap())
        .unwrap();
    evidence["event_log"] = BASE64_STANDARD.encode([log, event].concat()).into();

    let words = [
        "measure",
        "--tpm",
        "--kernel=disk/kernel",
        "--initrd=genuine",
        "--command-line",
        LINE,
    ];
    let verdict = verify(
        &evidence,
        &nestedsgx(folder.path(), &words).expect_status(0).text(),
    );
    assert_eq!(verdict["reason"], "unexpected_boot_path", "{verdict:#}");
    assert!(
        verdict["message"]
            .as_str()
            .unwrap()
            .ends_with("extended after the kernel took over")
    );
}

/// OVMF's own loader would start this kernel, unmeasured.
#[test]
fn a_kernel_that_is_no_uefi_program_does_not_start() {
    let folder = scratch();
    copy_changed(
        "lib/nestedsgx/vmlinuz",
        b"PE\0\0",
        &folder.path().join("kernel"),
    );
    let mut run = system_tests::run(&folder, &["--tpm", "--cpus=1", "--kernel=kernel"]);
    let output = Process::start(&mut run).finish().expect_status(125);
    assert!(
        output.errors().contains("the kernel is no UEFI program"),
        "{output:?}"
    );
}

/// Without a window for 64-bit devices, OVMF runs option ROMs even in a confidential VM.
#[test]
fn an_option_rom_that_has_run_is_refused() {
    let folder = scratch();
    let devices = "-device e1000 -fw_cfg name=opt/ovmf/X-PciMmio64Mb,string=0";
    let mut run = system_tests::run(
        &folder,
        &["--tpm", "--cpus=1", "--state", CHIP.to_str().unwrap()],
    );
    run.env("NESTEDSGX_QEMU", qemu_with(folder.path(), devices));
    let output =
        Process::start(run.args(["nestedsgx", "attest-boot", "--nonce", &nonce(NONCE)])).finish();
    let evidence = serde_json::from_slice(&output.expect_status(0).stdout).unwrap();

    let key = nestedsgx(&CHIP, &["inspect", "--json", "id-key.pub.pem"]).stdout;
    let key = serde_json::from_slice::<Value>(&key).unwrap()["id_key_digest"].take();
    let policy = measure(Path::new("/"), "").replace(
        "[[monitor]]",
        &format!("[[monitor]]\nid_key_digest = {key}"),
    );
    let verdict = verify(&evidence, &policy);
    assert!(
        verdict["message"].as_str().unwrap().contains("option ROM"),
        "{verdict:#}"
    );
}

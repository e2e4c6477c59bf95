//! The emulated firmware as stock Linux sees it, and the state folder that keeps its chip.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use igvm::{IgvmDirectiveHeader, IgvmFile, IgvmInitializationHeader, IgvmRevision};
use serde_json::Value;
use sev::certs::snp::{Certificate, Chain, Verifiable};
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use system_tests::{Output, Process, build, run, scratch};

const SCRIPT: &str = r#"
    for request in "report 0" "report 1" "key 0" "key 1" "key 2" "report 2" "extended 2"; do
        "$1" $request >"$request"
    done
    cp -r /run/nestedsgx/certs .

    cpio --quiet --extract --to-stdout '*-sev-guest.ko' <"$BUILD/lib/nestedsgx/initramfs.cpio" >/tmp/driver.ko
    rmmod sev_guest
    for key in 0 1 3; do
        insmod /tmp/driver.ko vmpck_id=$key || true
    done
    "$1" report 3 >"report 3"
    dmesg | grep -o '[A-Za-z]* VMPCK.' >keys
"#;

const STATE_FILES: [&str; 5] = [
    "ark.pem",
    "authority.pem",
    "chip.key",
    "id-key.pem",
    "id-key.pub.pem",
];

/// The folder in which a run has left what [`SCRIPT`] saw.
struct Record(PathBuf);

impl Record {
    fn new(options: &str) -> Self {
        let folder = scratch().keep();
        let options =
            format!("--cpus 1 --root --sev-guest --stats stats --boot-log boot.log {options}");
        let mut command = run(&folder, &options.split_whitespace().collect::<Vec<_>>());
        command.args([
            "sh",
            "-ec",
            SCRIPT,
            "sh",
            env!("CARGO_BIN_EXE_sev-guest-client"),
        ]);
        Process::start(&mut command).finish().expect_status(0);
        Self(folder)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    fn parts(&self, name: &str) -> Vec<Vec<u8>> {
        let decode = |line| hex::decode(line).unwrap_or_else(|_| panic!("{name}: {line}"));
        self.text(name).lines().map(decode).collect()
    }

    fn report(&self, name: &str) -> AttestationReport {
        AttestationReport::from_bytes(&self.parts(name)[0]).unwrap()
    }

    /// The certificates that came with the extended report.
    fn certificates(&self) -> [Vec<u8>; 3] {
        self.parts("extended 2").split_off(1).try_into().unwrap()
    }

    fn nestedsgx(&self, arguments: &str) -> Output {
        let mut command = Command::new(build("bin/nestedsgx"));
        Process::start(command.current_dir(&self.0).args(arguments.split(' '))).finish()
    }
}

static USUAL: LazyLock<Record> = LazyLock::new(|| Record::new(""));
static THROTTLED: LazyLock<Record> =
    LazyLock::new(|| Record::new("--state state --guest-svn 7 --tcb 5,1,25,220 --throttle 3"));

fn both() -> [&'static Record; 2] {
    [&USUAL, &THROTTLED]
}

#[test]
fn the_sev_crate_verifies_the_reports_that_linux_gets() {
    for record in both() {
        let [ark, ask, vcek] = record.certificates();
        let chain = Chain::from_der(&ark, &ask, &vcek).unwrap();
        for (name, vmpl) in [("report 2", 2), ("extended 2", 2), ("report 3", 3)] {
            let report = record.report(name);
            (&chain, &report).verify().unwrap();
            assert_eq!(
                (report.vmpl, &report.report_data[..]),
                (vmpl, &[0xDA; 64][..])
            );
        }
    }
}

#[test]
fn the_guest_finds_the_ask_and_the_vcek_in_its_folder() {
    for record in both() {
        let [_, ask, vcek] = record.certificates();
        assert_eq!(fs::read(record.0.join("certs/ask.der")).unwrap(), ask);
        assert_eq!(fs::read(record.0.join("certs/vcek.der")).unwrap(), vcek);
    }
}

#[test]
fn only_the_option_throttles() {
    let counts = both().map(|record| {
        let stats: Value = serde_json::from_str(&record.text("stats")).unwrap();
        stats["throttled_requests"].as_u64().unwrap()
    });
    // The monitor's request at boot, and every other one of Linux's ten.
    assert!(counts[0] == 0 && counts[1] >= 6, "{counts:?}");
}

#[test]
fn linux_gets_no_report_and_no_key_of_a_higher_level() {
    for record in both() {
        for name in ["report 0", "report 1", "key 0", "key 1"] {
            let answer = record.text(name);
            assert!(
                answer.starts_with("refused") && answer.contains("InvalidParam"),
                "{name}: {answer}"
            );
        }
        assert_ne!(record.parts("key 2"), [[0; 32]]);
    }
}

#[test]
fn the_secrets_page_of_linux_lacks_the_keys_of_higher_levels() {
    assert_eq!(
        USUAL.text("keys"),
        "using VMPCK2\nEmpty VMPCK0\nEmpty VMPCK1\nusing VMPCK3\n"
    );
}

#[test]
fn measure_prints_the_measurement_of_a_live_report() {
    for record in both() {
        let printed = record.nestedsgx("measure").expect_status(0).text();
        assert_eq!(
            printed.trim_end(),
            hex::encode(record.report("report 2").measurement)
        );
    }
}

#[test]
fn the_state_folder_gives_the_chip_the_root_and_the_signature() {
    let [usual, kept] = both().map(|record| record.report("report 2"));
    assert_ne!(usual.chip_id, kept.chip_id);
    assert_eq!(
        (usual.guest_svn, &usual.id_key_digest[..]),
        (0, &[0; 48][..])
    );

    let tcb = kept.committed_tcb;
    assert_eq!(
        [tcb.bootloader, tcb.tee, tcb.snp, tcb.microcode],
        [5, 1, 25, 220]
    );
    assert_eq!(kept.guest_svn, 7);
    let root = Certificate::from_pem(THROTTLED.text("state/ark.pem").as_bytes()).unwrap();
    assert_eq!(root.to_der().unwrap(), THROTTLED.certificates()[0]);
    let signed = sign(&scratch().path().join("signed"));
    assert!(
        signed.contains(&hex::encode(kept.id_key_digest)),
        "{signed}"
    );
}

#[test]
fn our_verifier_trusts_a_live_report_only_under_the_named_root() {
    fs::write(THROTTLED.0.join("report"), THROTTLED.text("report 2")).unwrap();
    let verify = "verify-report report --vmpl 2 --cert certs/vcek.der --chain certs/ask.der";
    THROTTLED.nestedsgx(verify).expect_status(1);
    THROTTLED
        .nestedsgx(&format!("{verify} --trust-root state/ark.pem"))
        .expect_status(0);
}

/// Signs the installed image with the development key, and returns what `sign` says.
fn sign(output: &Path) -> String {
    let mut command = Command::new(build("bin/nestedsgx"));
    command
        .arg("sign")
        .arg(build("lib/nestedsgx/nestedsgx.igvm"));
    command
        .arg("--key")
        .arg(THROTTLED.0.join("state/id-key.pem"));
    command.args(["--svn", "1", "--output"]).arg(output);
    Process::start(&mut command)
        .finish()
        .expect_status(0)
        .text()
}

#[test]
fn a_bad_id_block_stops_the_launch() {
    let folder = scratch();
    let path = folder.path().join("image");
    sign(&path);
    let file = IgvmFile::new_from_binary(&fs::read(&path).unwrap(), None).unwrap();
    let boot_changed = |change: fn(&mut [u8; 48], &mut u32, &mut u64)| {
        let (mut headers, mut directives) =
            (file.initializations().to_vec(), file.directives().to_vec());
        let (
            [IgvmInitializationHeader::GuestPolicy { policy, .. }],
            [.., IgvmDirectiveHeader::SnpIdBlock { ld, guest_svn, .. }],
        ) = (&mut headers[..], &mut directives[..])
        else {
            panic!("a signed image has a policy, and ends with its ID block");
        };
        change(ld, guest_svn, policy);
        let changed = IgvmFile::new(
            IgvmRevision::V1,
            file.platforms().to_vec(),
            headers,
            directives,
        );
        let mut bytes = Vec::new();
        changed.unwrap().serialize(&mut bytes).unwrap();
        fs::write(&path, bytes).unwrap();
        Process::start(run(&folder, &["--image", "image"]).arg("true")).finish()
    };
    boot_changed(|digest, _, _| digest[0] ^= 1).expect_failure("for another measurement");
    boot_changed(|_, svn, _| *svn += 1).expect_failure("the ID key did not sign");
    boot_changed(|_, _, policy| *policy |= 1 << 19).expect_failure("the ID key did not sign");
    boot_changed(|_, _, policy| *policy |= 1 << 18).expect_failure("KVM refuses");
}

#[test]
fn the_state_folder_holds_its_private_files() {
    let mut names = Vec::new();
    for entry in fs::read_dir(THROTTLED.0.join("state"))
        .unwrap()
        .map(Result::unwrap)
    {
        assert_eq!(
            entry.metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
        names.push(entry.file_name());
    }
    names.sort();
    assert_eq!(names.remove(3), "crl.pem");
    assert_eq!(names, STATE_FILES);
}

#[test]
fn a_damaged_state_folder_is_refused_and_left_as_it_is() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |_| None,
        |_| Some(Vec::new()),
        |bytes| Some(bytes[..bytes.len() / 2].to_vec()),
        |mut bytes| {
            let line = bytes.iter().position(|&byte| byte == b'\n').unwrap();
            let middle = if line + 1 == bytes.len() {
                line / 2
            } else {
                line + 100
            };
            bytes[middle] = if bytes[middle] == b'a' { b'b' } else { b'a' };
            Some(bytes)
        },
    ];
    for (victim, damage) in STATE_FILES
        .iter()
        .flat_map(|name| damages.map(|damage| (name, damage)))
    {
        let state = scratch();
        let contents = || STATE_FILES.map(|name| fs::read(state.path().join(name)).ok());
        for name in &STATE_FILES {
            let bytes = fs::read(THROTTLED.0.join("state").join(name)).unwrap();
            if let Some(bytes) = if name == victim {
                damage(bytes)
            } else {
                Some(bytes)
            } {
                fs::write(state.path().join(name), bytes).unwrap();
            }
        }
        let before = contents();
        let output = Process::start(run(&state, &["--state", "."]).arg("true")).finish();
        assert!(output.errors().contains(victim), "{victim}: {output:?}");
        output.expect_failure("is damaged");
        assert!(contents() == before, "{victim}");
    }
}

#[test]
fn a_bad_knob_is_named() {
    for options in [
        &["--tcb=1,2,3"][..],
        &["--tcb=1,2,3,256"],
        &["--throttle=1"],
        &["--guest-svn=1"],
        &["--guest-svn=1", "--state=state", "--image=image"],
    ] {
        let folder = scratch();
        let output = Process::start(run(&folder, options).arg("true")).finish();
        let errors = output.expect_status(125).errors();
        assert!(
            errors.contains(options[0].split('=').next().unwrap()),
            "{errors}"
        );
    }
}

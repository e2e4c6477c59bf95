//! Options, exit statuses and output of the verify commands.

use std::fs::File;

use hex::encode;
use nestedsgx_verifier::FamilyId;
use p384::pkcs8::{EncodePublicKey, LineEnding};
use serde_json::{Value, json};
use snp::id_block::PublicKey;
use snp_chip::certificate_pem;

use crate::command::Folder;
use crate::emulator::{
    self, AUTHORITY, Evidence, MEASUREMENT, MRENCLAVE, MRSIGNER, NONCE, NOW, VCEK,
};

pub fn folder(change: impl FnOnce(&mut Evidence)) -> Folder {
    let (folder, mut evidence) = (Folder::new(), Evidence::new());
    change(&mut evidence);
    folder.write("quote", evidence.quote());
    folder.write("report", evidence.signed_report());
    folder.write("ark.pem", certificate_pem(AUTHORITY.ark()));
    folder.write("policy.toml", emulator::policy());
    folder
}

/// The words of a command line, and the options that make the emulator's evidence valid.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace()
        .chain(["--at", NOW, "--trust-root", "ark.pem"])
        .collect()
}

/// The reason code, or "trusted".
pub fn outcome(folder: &Folder, line: &str) -> String {
    let (status, verdict) = folder.json(&words(line));
    assert_eq!(verdict["trusted"], status == 0);
    assert_eq!(verdict.get("reason").is_some(), status == 1, "{verdict}");
    verdict["reason"].as_str().unwrap_or("trusted").into()
}

#[test]
fn the_json_has_the_promised_fields() {
    let (status, verdict) = folder(|_| {}).json(&words("verify quote --policy policy.toml"));
    assert_eq!(status, 0);
    let promised = json!({
        "trusted": true, "emulated": true, "revocation_checked": false,
        "version": 5, "vmpl": 0, "measurement": encode(MEASUREMENT),
        "reported_tcb": { "bootloader": 4, "tee": 1, "snp": 24, "microcode": 219 },
        "mrenclave": encode(MRENCLAVE), "mrsigner": encode(MRSIGNER), "isv_prod_id": 7, "isv_svn": 3,
        "debug": false, "report_data": encode(NONCE) + &"00".repeat(32),
    });
    for (key, value) in promised.as_object().unwrap() {
        assert_eq!(&verdict[key], value, "{key}");
    }
}

#[test]
fn options_alone_must_name_monitor_enclave_and_report_data() {
    let folder = folder(|_| {});
    let monitor = format!("verify quote --measurement 0x{}", encode(MEASUREMENT));
    let enclave = format!("{monitor} --mrenclave {}", encode(MRENCLAVE));
    let signer = format!(
        "{monitor} --any-report-data --mrsigner {}",
        encode(MRSIGNER)
    );
    let lines = [
        ("verify quote".into(), "no_expected_monitor"),
        (monitor, "no_expected_enclave"),
        (
            format!("{enclave} --report-data {}", encode(NONCE)),
            "trusted",
        ),
        (
            format!("{enclave} --report-data 44"),
            "report_data_mismatch",
        ),
        (enclave, "no_expected_report_data"),
        (
            format!("{signer} --isv-prod-id 7 --min-isv-svn 3"),
            "trusted",
        ),
        (
            format!("{signer} --isv-prod-id 7 --min-isv-svn 4"),
            "isv_svn_too_old",
        ),
        (
            format!("{signer} --isv-prod-id 8 --min-isv-svn 3"),
            "isv_prod_id_mismatch",
        ),
        (signer, "no_expected_enclave"),
    ];
    for (line, expected) in lines {
        assert_eq!(outcome(&folder, &line), expected, "{line}");
    }
}

#[test]
fn an_option_overrides_the_policy_and_a_refusal_prints_both_values() {
    let other = "ab".repeat(48);
    let output = folder(|_| {}).run(&words(&format!(
        "verify quote --policy policy.toml --measurement {other}"
    )));
    assert_eq!(output.status, 1);
    assert_eq!(
        output.stdout,
        format!(
            "refused: monitor: the policy does not accept this measurement [measurement_mismatch]\n  \
             expected: {other}\n  found:    {}\n",
            encode(MEASUREMENT)
        )
    );
}

#[test]
fn a_signed_image_needs_its_id_key() {
    let folder = folder(|Evidence { report, .. }| {
        report.id_key_digest = PublicKey::new(&emulator::point(&emulator::key(5))).digest();
        (report.family_id, report.guest_svn) = (FamilyId::DEFAULT.0, 2);
    });
    for (name, seed) in [("owner.pem", 5), ("host.pem", 6)] {
        folder.write(
            name,
            emulator::key(seed)
                .verifying_key()
                .to_public_key_pem(LineEnding::CRLF)
                .unwrap(),
        );
    }
    let measured = "verify quote --policy policy.toml";
    let owned = format!(
        "verify quote --any-report-data --mrenclave {} --id-key owner.pem",
        encode(MRENCLAVE)
    );
    let lines = [
        (measured.into(), "id_key_mismatch"),
        (format!("{measured} --id-key host.pem"), "id_key_mismatch"),
        (format!("{measured} --id-key owner.pem"), "trusted"),
        (
            format!("{owned} --family-id NestedSGX --min-guest-svn 2"),
            "trusted",
        ),
        (
            format!("{owned} --family-id NestedSGX --min-guest-svn 3"),
            "guest_svn_too_old",
        ),
        (
            format!("{owned} --family-id other --min-guest-svn 2"),
            "family_id_mismatch",
        ),
        (owned, "no_expected_monitor"),
    ];
    for (line, expected) in lines {
        assert_eq!(outcome(&folder, &line), expected, "{line}");
    }
}

#[test]
fn the_emulator_and_debugging_need_consent_and_are_pointed_out() {
    let folder = folder(|e| (e.report.policy, e.body.flags) = (0xB_0000, 7.into()));
    let (status, verdict) =
        folder.json(&["verify", "quote", "--policy", "policy.toml", "--at", NOW]);
    assert_eq!(
        json!([status, verdict["reason"], verdict["emulated"]]),
        json!([1, "emulated_root", true])
    );
    assert_eq!(
        outcome(&folder, "verify quote --policy policy.toml"),
        "debug_allowed"
    );
    let output = folder.run(&words("verify quote --policy policy.toml --allow-debug"));
    assert!(output.status == 0 && output.stdout.starts_with("trusted\n"));
    for note in [
        "note: emulated",
        "note: debugging",
        "note: the policy sets no minimum TCB",
        "note: revocation was not checked",
    ] {
        assert!(output.stdout.contains(note), "{}", output.stdout);
    }
}

#[test]
fn an_option_or_the_policy_demands_a_resident_launch() {
    for (flag, expected) in [(0, "not_resident"), (1, "trusted")] {
        let folder = folder(|evidence| evidence.body.cpu_svn[12] = flag);
        let demand = "require_resident = true\n";
        folder.write("demanding.toml", demand.to_owned() + &emulator::policy());
        for options in ["policy.toml --require-resident", "demanding.toml"] {
            assert_eq!(
                outcome(&folder, &format!("verify quote --policy {options}")),
                expected
            );
        }
        let (status, verdict) = folder.json(&words("verify quote --policy policy.toml"));
        assert_eq!(json!([status, verdict["resident"]]), json!([0, flag == 1]));

        // A bare SNP report does not show the mode.
        folder.write("only.toml", demand);
        let (status, verdict) = folder.json(&words("verify-report report --policy only.toml"));
        assert_eq!(
            json!([status, verdict["reason"]]),
            json!([2, "invalid_policy"])
        );
    }
}

#[test]
fn certificates_come_from_a_folder() {
    let folder = folder(|e| e.certificates.clear());
    folder.write("certs/README.txt", "not a certificate");
    folder.write("certs/ask.PEM", certificate_pem(AUTHORITY.ask()));
    let output = folder.run(&words("verify-report report --cert certs"));
    assert!(
        output.status == 1
            && output
                .stdout
                .contains("https://kdsintf.amd.com/vcek/v1/Milan/c1c1")
    );
    folder.write(
        "certs/a.der",
        emulator::vcek(&[7; 64], emulator::TCB, -1..1),
    );
    folder.write("certs/b.der", &*VCEK);
    assert_eq!(
        outcome(&folder, "verify-report report --cert certs"),
        "trusted"
    );
    assert_eq!(
        outcome(&folder, "verify quote --cert certs --policy policy.toml"),
        "trusted"
    );
    folder.write("floor.toml", "platform.minimum.milan.snp = 25");
    assert_eq!(
        outcome(
            &folder,
            "verify-report report --cert certs --policy floor.toml"
        ),
        "tcb_too_old"
    );
}

#[test]
fn files_that_add_nothing_are_named_only_if_the_rest_do_not_suffice() {
    let folder = folder(|_| {});
    folder.write("empty", "");
    folder.write("certs/auxblob", [0; 4096]);
    folder.write(
        "certs/key.pem",
        "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n",
    );
    let line = "verify-report report --cert empty --cert certs";
    let (status, verdict) = folder.json(&words(line));
    assert_eq!(
        json!([status, verdict["reason"]]),
        json!([1, "certificate_missing"])
    );
    for name in ["empty", "auxblob"] {
        assert!(
            verdict["hint"].as_str().unwrap().contains(name),
            "{verdict}"
        );
    }
    let output = folder.run(&words(&format!("{line} --cert quote")));
    assert!(
        output.status == 0 && output.stderr.contains("skipped \"certs/key.pem\""),
        "{}",
        output.stderr
    );
}

#[test]
fn a_damaged_list_beside_good_certificates_is_pointed_out() {
    let folder = folder(|_| {});
    folder.write(
        "mixed.der",
        [&VCEK[..], AUTHORITY.ask(), &[0x30, 0]].concat(),
    );
    let output = folder.run(&words("verify-report report --cert mixed.der"));
    assert!(output.status == 0 && output.stderr.contains("skipped a part of \"mixed.der\""));
}

#[test]
fn a_quote_can_come_on_standard_input() {
    let folder = folder(|_| {});
    let quote = File::open(folder.path("quote")).unwrap();
    assert_eq!(
        folder
            .run_with_input(&words("verify - --policy policy.toml"), quote.into())
            .status,
        0
    );
}

#[test]
fn unreadable_input_exits_with_2() {
    let folder = folder(|_| {});
    folder.write("zeros", [0; 1184]);
    folder.write("short", &folder.read("quote")[..1000]);
    folder.write("typo.toml", "alow_debug = true");
    let lines = [
        ("verify absent", "malformed", "absent"),
        ("verify short", "malformed", "1000 bytes"),
        ("verify /dev/zero", "too_large", "1048576"),
        ("verify-report zeros", "all_zero", "zeros"),
        (
            "verify-report report --cert policy.toml",
            "malformed",
            "policy.toml",
        ),
        (
            "verify quote --id-key ark.pem",
            "malformed",
            "P-384 public key",
        ),
        (
            "verify quote --policy typo.toml",
            "invalid_policy",
            "alow_debug",
        ),
        (
            "verify-report report --policy policy.toml",
            "invalid_policy",
            "[platform]",
        ),
    ];
    for (line, reason, cause) in lines {
        let (status, verdict) = folder.json(&words(line));
        assert_eq!(
            json!([status, verdict["trusted"], verdict["reason"]]),
            json!([2, false, reason]),
            "{line}"
        );
        assert_eq!(verdict.get("measurement"), Some(&Value::Null));
        let output = folder.run(&words(line));
        assert!(
            output.status == 2 && output.stdout.is_empty() && output.stderr.contains(cause),
            "{}",
            output.stderr
        );
    }
    assert_eq!(folder.run(&["inspect", "short"]).status, 2);
}

#[test]
fn inspect_shows_a_quote() {
    let (status, shown) = folder(|_| {}).json(&["inspect", "quote"]);
    assert_eq!((status, &shown["kind"]), (0, &json!("quote")));
    assert_eq!(shown["enclave"]["mrenclave"], encode(MRENCLAVE));
    assert_eq!(shown["snp_report"]["measurement"], encode(MEASUREMENT));
    assert!(
        shown["certificates"][0]
            .as_str()
            .unwrap()
            .starts_with("SEV-VCEK-emulated, issued by SEV-Milan-emulated")
    );
}

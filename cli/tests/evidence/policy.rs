//! `policy init`.

use nestedsgx_verifier::FamilyId;
use serde_json::json;

use crate::command::Folder;
use crate::emulator::{self, CHIP_ID, Evidence, NONCE};
use crate::verify::{folder, outcome, words};

type Change = fn(&mut Evidence);

fn signed(evidence: &mut Evidence) {
    let report = &mut evidence.report;
    (report.id_key_digest, report.guest_svn) = ([5; 48], 2);
    report.family_id = "a\"b\\c".parse::<FamilyId>().unwrap().0;
    (report.launch_mitigations, report.current_mitigations) = (3, 7);
    report.launch_tcb.0[6] -= 1;
}

/// Writes the policy for the folder's quote, and returns the warnings.
fn init(folder: &Folder, options: &[&str]) -> String {
    let output = folder.run(&[&["policy", "init", "quote"], options].concat());
    assert!(
        output.status == 0 && output.stdout.starts_with("# WARNING"),
        "{}",
        output.stderr
    );
    folder.write("made.toml", output.stdout);
    output.stderr
}

fn verdict_on(folder: &Folder, change: impl FnOnce(&mut Evidence)) -> String {
    let mut evidence = Evidence::new();
    change(&mut evidence);
    folder.write("other", evidence.quote());
    outcome(folder, "verify other --policy made.toml --any-report-data")
}

#[test]
fn the_policy_accepts_its_quote_once_the_caller_gives_the_report_data() {
    let kinds: [(Change, bool); 7] = [
        (|_| {}, false),
        (signed, false),
        (|e| e.report.version = 2, false),
        (
            |e| (e.report.version, e.report.chip_id, e.body.cpu_svn[12]) = (6, [0; 64], 1),
            false,
        ),
        (
            |e| (e.body.flags, e.body.config_svn) = (0x85.into(), 2.into()),
            false,
        ),
        (|e| e.body.flags = 7.into(), true),
        (|e| e.report.policy = 0xF_0000, true),
    ];
    for (change, is_debug) in kinds {
        let (folder, name) = (folder(change), "a \"name\" \\ # é");
        let warnings = init(&folder, &["--name", name]);
        assert!(warnings.contains("not verified"));
        assert_eq!(warnings.contains("debugging"), is_debug);
        let line = "verify quote --policy made.toml";
        assert_eq!(outcome(&folder, line), "no_expected_report_data");
        let (status, verdict) = folder.json(&words(&format!(
            "{line} --report-data {}",
            hex::encode(NONCE)
        )));
        assert_eq!(
            json!([
                status,
                verdict["enclave_name"],
                verdict["minimum_tcb_checked"]
            ]),
            json!([0, name, true])
        );
    }
}

#[test]
fn the_policy_accepts_nothing_else() {
    let folder = folder(signed);
    init(&folder, &[]);
    let other_chip: Change = |e| {
        e.report.chip_id = [7; 64];
        e.certificates[0] = emulator::vcek(&[7; 64], emulator::TCB, -1..1);
    };
    let changes: [(Change, &str); 9] = [
        (|e| e.report.measurement[0] ^= 1, "measurement_mismatch"),
        (|e| e.report.id_key_digest[0] ^= 1, "id_key_mismatch"),
        (|e| e.report.launch_tcb.0[6] -= 1, "tcb_too_old"),
        (|e| e.report.launch_mitigations = 1, "mitigation_missing"),
        (|e| e.report.policy |= 1 << 19, "debug_allowed"),
        (|e| e.body.mrenclave[0] ^= 1, "mrenclave_mismatch"),
        (|e| e.body.mrsigner[0] ^= 1, "mrsigner_mismatch"),
        (|e| e.body.flags = 7.into(), "debug_enclave"),
        (other_chip, "trusted"),
    ];
    let after_signing = |change: Change| move |e: &mut _| (signed(e), change(e)).1;
    for (change, expected) in changes {
        assert_eq!(verdict_on(&folder, after_signing(change)), expected);
    }
    init(&folder, &["--pin-chip"]);
    assert!(
        String::from_utf8(folder.read("made.toml"))
            .unwrap()
            .contains(&hex::encode(CHIP_ID))
    );
    assert_eq!(verdict_on(&folder, signed), "trusted");
    assert_eq!(
        verdict_on(&folder, after_signing(other_chip)),
        "chip_not_accepted"
    );

    let output = folder.run(&["policy", "init", "report"]);
    assert!(output.status == 2 && output.stdout.is_empty());
}

//! What a policy file can say beyond a `Policy`: names and chips. Also the size of its refusals.

use nestedsgx_verifier::Reason::*;
use nestedsgx_verifier::{Hex, Name, Requirements, json};

use super::*;
use crate::emulator::{CHIP_ID, MEASUREMENT, MRENCLAVE, MRSIGNER};

fn required(more: &str) -> Requirements {
    Requirements::from_toml((emulator::policy() + more).as_bytes()).unwrap()
}

fn judge(required: &Requirements, change: impl FnOnce(&mut Evidence)) -> Outcome {
    (verifier().verify_quote_with(&changed(change), required, day(0))).into_result()
}

#[test]
fn the_verdict_names_the_first_named_entry_that_is_met() {
    let [measurement, mrenclave, mrsigner] =
        [&MEASUREMENT[..], &MRENCLAVE, &MRSIGNER].map(hex::encode);
    let mut required = required(&format!(
        "[[monitor]]\nname = 'monitor 1'\nmeasurement = '{measurement}'
         [[enclave]]\nname = 'other'\nmrenclave = '{mrsigner}'
         [[enclave]]\nname = 'Zürich'\nmrenclave = '{mrenclave}'
         [[enclave]]\nname = 'any build'\nmrsigner = '{mrsigner}'\nisv_prod_id = 7\nmin_isv_svn = 0"
    ));
    let verdict = verifier().verify_quote_with(&changed(|_| {}), &required, day(0));
    let shown = json::verdict(&verdict);
    assert_eq!(
        [&shown["monitor_name"], &shown["enclave_name"]],
        ["monitor 1", "Zürich"]
    );
    let name =
        |required: &_, change: fn(&mut Evidence)| judge(required, change).unwrap().enclave_name;
    assert_eq!(
        name(&required, |e| e.body.mrenclave = [9; 32]),
        "any build".parse().ok()
    );

    // A name never follows a rule that the caller has changed, and accepts nothing by itself.
    required.policy.enclaves.truncate(2);
    required.policy.enclaves[1].mrenclave = Some(Hex([9; 32]));
    let stranger = |e: &mut Evidence| (e.body.mrenclave, e.body.mrsigner) = ([9; 32], [9; 32]);
    assert_eq!(name(&required, stranger), None::<Name>);
    refused(
        judge(&required, |e| e.body.mrenclave = [8; 32]),
        MrenclaveMismatch,
    );
}

#[test]
fn pinned_chips_exclude_all_others() {
    let pin = |chips: &[&[u8]]| {
        let chips = Vec::from_iter(chips.iter().map(hex::encode));
        required(&format!(
            "[platform]\nallow_masked_chip_id = true\nchips = {chips:?}"
        ))
    };
    let (own, other) = (pin(&[&[7; 64], &CHIP_ID]), pin(&[&[7; 64]]));
    judge(&own, |_| {}).unwrap();
    assert_eq!(
        values(judge(&other, |_| {}), ChipNotAccepted),
        [[7; 64], CHIP_ID].map(hex::encode)
    );
    refused(judge(&own, |e| e.report.chip_id = [0; 64]), ChipNotAccepted);
    // Turin's short form is no prefix of another product's ID.
    refused(judge(&pin(&[&CHIP_ID[..8]]), |_| {}), ChipNotAccepted);
    assert_eq!(pin(&[&[7; 8]]), pin(&[&[&[7; 8][..], &[0; 56]].concat()]));

    let mut verifier = verifier();
    verifier.add_certificates(&changed(|_| {})).unwrap();
    let report = Evidence::new().signed_report();
    let check =
        |required| (verifier.verify_report_with(&report, 0, required, day(0))).into_result();
    check(&own).unwrap();
    refused(check(&other), ChipNotAccepted);
}

#[test]
fn a_slip_in_a_name_or_a_chip_is_an_error() {
    let chips = |id: &str| format!("[platform]\nchips = ['{id}']");
    for (text, cause) in [
        ("[platform]\nchips = []".into(), "is empty"),
        ("[platform]\nchip = []".into(), "`chips`"),
        (chips("abcd"), "not 128 or 16"),
        (chips(&"00".repeat(64)), "hidden"),
        ("[[enclave]]\nname = ''".into(), "line 2, column 8"),
        ("[[monitor]]\nname = \"a\\nb\"".into(), "one line"),
    ] {
        let refusal = Requirements::from_toml(text.as_bytes()).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    // A program of the first release cannot check chips, but can do without names.
    let refusal = Policy::from_toml(chips(&"07".repeat(8)).as_bytes()).unwrap_err();
    assert!(refusal.message.contains("cannot check chips"));
    assert_eq!(policy("name = 'a'"), policy(""));
}

#[test]
fn a_verdict_says_whether_a_minimum_tcb_was_checked() {
    for (minimum, expected) in [("", false), ("milan = {}", false), ("milan.snp = 1", true)] {
        let claims = judge(&required(&format!("[platform.minimum]\n{minimum}")), |_| {});
        assert_eq!(claims.unwrap().minimum_tcb_checked, expected);
    }
}

#[test]
fn no_file_makes_a_long_refusal() {
    let long = "x".repeat(500_000);
    let files = [
        long.clone(),
        format!("{long} = 1"),
        format!("report_data = '{long}'"),
        format!("any_report_data = \"\\u001b[2J{long}\""),
        format!("-----BEGIN {long}-----\nAAAA\n-----END A-----\n"),
        format!("{{\"signature\": 1, \"measurement\": \"{long}\"}}"),
    ];
    let mut refusals = Vec::new();
    for file in files.iter().map(String::as_bytes) {
        refusals.push(Requirements::from_toml(file).unwrap_err());
        refusals.push(nestedsgx_verifier::input::report(file).unwrap_err());
        refusals.push(Verifier::new().add_certificates(file).unwrap_err());
    }
    let entry = |index| format!("[[enclave]]\nmrenclave = '{:064x}'\n", index % 5000);
    let many = required(&String::from_iter((0..10_000).map(entry)));
    let mismatch = refused(
        judge(&many, |e| e.body.mrenclave = [9; 32]),
        MrenclaveMismatch,
    );
    assert!(
        mismatch.to_string().contains("or one of 4998 more"),
        "{mismatch}"
    );
    for refusal in refusals.into_iter().chain([mismatch]) {
        let text = refusal.to_string();
        assert!(text.len() < 1200 && !text.contains('\x1b'), "{text:.2000}");
    }
}

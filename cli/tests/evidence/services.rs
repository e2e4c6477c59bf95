//! `verify-report --nonce --manifest`.

use std::fs::File;

use hex::encode;
use serde_json::json;

use crate::command::Folder;
use crate::emulator::{AUTHORITY, VCEK};
use crate::manifests::{SERVICE_NONCE, SGX_MANIFEST, evidence_for, services_manifest};
use crate::verify::{self, outcome, words};

const VERIFY: &str = "verify-report --cert chain.der";

/// A folder with a `report` for its `nonce` and its `manifest`, and one from `vmpl2`.
fn folder() -> Folder {
    let folder = verify::folder(|_| {});
    let mut evidence = evidence_for(&services_manifest());
    folder.write("report", evidence.signed_report());
    evidence.report.vmpl = 2;
    folder.write("vmpl2", evidence.signed_report());
    folder.write("chain.der", [&VCEK[..], AUTHORITY.ask()].concat());
    folder.write("nonce", SERVICE_NONCE);
    folder.write("manifest", services_manifest());
    folder
}

#[test]
fn the_nonce_comes_in_any_form_and_the_manifest_only_raw() {
    let (folder, hex) = (folder(), encode(SERVICE_NONCE));
    folder.write("nonce.hex", format!("{hex}\n"));
    folder.write("manifest.hex", encode(services_manifest()));
    for (report, nonce, manifest, expected) in [
        ("report", "nonce", "manifest", "trusted"),
        ("report", "nonce.hex", "manifest", "trusted"),
        ("report", &hex, "manifest", "trusted"),
        (
            "report",
            &"00".repeat(64),
            "manifest",
            "report_data_mismatch",
        ),
        ("report", "nonce", "manifest.hex", "report_data_mismatch"),
        ("vmpl2", "nonce", "manifest", "vmpl_mismatch"),
    ] {
        let line = format!("{VERIFY} {report} --nonce {nonce} --manifest {manifest}");
        assert_eq!(outcome(&folder, &line), expected, "{line}");
    }
    let line = format!("{VERIFY} report --nonce - --manifest manifest");
    let input = File::open(folder.path("nonce")).unwrap().into();
    assert_eq!(folder.run_with_input(&words(&line), input).status, 0);
}

#[test]
fn a_trusted_verdict_shows_the_services() {
    let folder = folder();
    let line = format!("{VERIFY} report --nonce nonce --manifest manifest");
    let [sgx, other] = [
        "6f1d3a52-8c47-4e0b-9b6a-2d5e7c41a9f3",
        "03020100-0504-0706-0809-0a0b0c0d0e0f",
    ];
    assert_eq!(
        folder.json(&words(&line)).1["services"],
        json!([
            { "guid": sgx, "name": "SGX", "manifest": encode(SGX_MANIFEST) },
            { "guid": other, "name": null, "manifest": "" },
        ])
    );
    let text = folder.run(&words(&line)).stdout;
    let rows = format!(
        "\n  services           {sgx} SGX\n{:21}{other} unknown\n",
        ""
    );
    assert!(text.contains(&rows), "{text}");

    let refused = folder.json(&words(&line.replace(" report ", " vmpl2 "))).1;
    assert_eq!(refused.get("services"), None);
}

#[test]
fn a_wrong_use_exits_with_2_and_says_why() {
    let folder = folder();
    folder.write("short", [0x85; 32]);
    for (options, cause) in [
        ("--nonce nonce", "--manifest"),
        ("--manifest manifest", "--nonce"),
        ("--nonce nonce --manifest manifest --vmpl 2", "--vmpl"),
        ("--manifest manifest --vmpl 2", "--vmpl"),
        (
            "--nonce c0ffee --manifest manifest",
            "6 hex digits, not 128",
        ),
        (
            "--nonce absent --manifest manifest",
            "\"absent\" is neither",
        ),
        ("--nonce short --manifest manifest", "64 bytes, not 32"),
        ("--nonce nonce --manifest absent", "cannot read \"absent\""),
        (
            "--nonce nonce --manifest /dev/zero",
            "larger than the limit",
        ),
        ("--nonce - --manifest -", "only one"),
    ] {
        let output = folder.run(&words(&format!("{VERIFY} vmpl2 {options}")));
        assert_eq!((output.status, &*output.stdout), (2, ""), "{options}");
        assert!(output.stderr.contains(cause), "{}", output.stderr);
    }
}

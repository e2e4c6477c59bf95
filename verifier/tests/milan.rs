//! The library on a report from a real Milan processor, under AMD's own certificates.
//!
//! The published `sev` crate carries these files, so unlike the tests in `amd.rs`, these run in any
//! clone. They read Cargo's copy of that crate.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use nestedsgx_verifier::{Claims, Policy, Reason, Verifier, input};
use serde_json::Value;
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use snp::tcb::Product;
use x509_cert::der::DateTime;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1"])
        .arg("--filter-platform=host-tuple")
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let sev = packages.find(|package| package["name"] == "sev").unwrap();
    Path::new(sev["manifest_path"].as_str().unwrap()).with_file_name("tests/certs_data")
});

fn read(name: &str) -> Vec<u8> {
    let path = FOLDER.join(name);
    fs::read(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

/// All that a verdict depends on.
struct Check {
    report: Vec<u8>,
    vcek: Vec<u8>,
    chain: Vec<u8>,
    vmpl: u32,
    policy: &'static str,
    at: &'static str,
}

fn verify(change: impl FnOnce(&mut Check)) -> Result<Claims, Reason> {
    let mut check = Check {
        report: hex::decode(read("report_milan.hex")).unwrap(),
        vcek: read("vcek_milan.der"),
        chain: read("cert_chain_milan"),
        vmpl: 0,
        policy: "",
        at: "2025-01-01T00:00:00Z",
    };
    change(&mut check);
    let mut verifier = Verifier::new();
    verifier.add_certificates(&check.vcek).unwrap();
    verifier.add_certificates(&check.chain).unwrap();
    let policy = Policy::from_toml(check.policy.as_bytes()).unwrap();
    let at = UNIX_EPOCH + check.at.parse::<DateTime>().unwrap().unix_duration();
    let verdict = verifier.verify_report(&check.report, check.vmpl, &policy.platform, at);
    verdict.into_result().map_err(|refusal| refusal.reason)
}

#[track_caller]
fn refused(reason: Reason, change: impl FnOnce(&mut Check)) {
    assert_eq!(verify(change).err(), Some(reason));
}

#[test]
fn it_is_trusted_under_the_pinned_root_and_read_as_the_sev_crate_reads_it() {
    let claims = verify(|check| check.report = read("report_milan.hex")).unwrap();
    assert_eq!(claims.product, Some(Product::Milan));
    assert!(!claims.emulated);

    let bytes = hex::decode(read("report_milan.hex")).unwrap();
    let theirs = AttestationReport::from_bytes(&bytes).unwrap();
    assert_eq!(claims.report.measurement, theirs.measurement);
    assert_eq!(claims.report.report_data, theirs.report_data);
    assert_eq!(claims.report.chip_id, theirs.chip_id);
}

#[test]
fn a_changed_report_is_refused() {
    // The first byte of the report data, the measurement, the signature's R and its S.
    for offset in [0x50, 0x90, 0x2a0, 0x2e8] {
        refused(Reason::ReportSignature, |check| check.report[offset] ^= 1);
    }
    refused(Reason::TcbMismatch, |check| check.report[0x180] ^= 1);
    refused(Reason::ChipIdMismatch, |check| check.report[0x1a0] ^= 1);
}

#[test]
fn a_changed_certificate_is_refused() {
    refused(Reason::CertificateSignature, |check| {
        *check.vcek.last_mut().unwrap() ^= 1;
    });
    refused(Reason::UntrustedRoot, |check| {
        check.chain = input::der_objects(&check.chain).unwrap().remove(0);
        *check.chain.last_mut().unwrap() ^= 1;
    });
}

#[test]
fn turins_genuine_certificates_do_not_serve_it() {
    refused(Reason::CertificateMissing, |check| {
        check.chain = read("cert_chain_turin");
    });
    refused(Reason::ChipIdMismatch, |check| {
        (check.vcek, check.chain) = (read("vcek_turin.der"), read("cert_chain_turin"));
    });
}

#[test]
fn the_date_the_vmpl_and_the_minimum_tcb_count() {
    refused(Reason::CertificateNotYetValid, |check| {
        check.at = "2023-01-01T00:00:00Z";
    });
    refused(Reason::CertificateExpired, |check| {
        check.at = "2031-01-01T00:00:00Z";
    });
    refused(Reason::Vmpl, |check| check.vmpl = 2);
    verify(|check| check.policy = "platform.minimum.milan.snp = 8").unwrap();
    refused(Reason::TcbTooOld, |check| {
        check.policy = "platform.minimum.milan.snp = 9";
    });
}

//! The expected monitor, enclave and report data.

use nestedsgx_verifier::Reason::*;
use nestedsgx_verifier::{EnclaveRule, FamilyId, Hex, MonitorRule};

use super::*;
use crate::emulator::{MEASUREMENT, MRSIGNER};

const OWNER: [u8; 48] = [0x55; 48];

fn monitors(monitors: &[MonitorRule]) -> Policy {
    Policy {
        monitors: monitors.into(),
        ..policy("")
    }
}

fn enclaves(enclaves: &[EnclaveRule]) -> Policy {
    Policy {
        enclaves: enclaves.into(),
        ..policy("")
    }
}

fn by_measurement(measurement: [u8; 48]) -> MonitorRule {
    MonitorRule {
        measurement: Some(Hex(measurement)),
        ..MonitorRule::default()
    }
}

fn by_owner() -> MonitorRule {
    MonitorRule {
        id_key_digest: Some(Hex(OWNER)),
        family_id: Some(FamilyId::DEFAULT),
        min_guest_svn: Some(2),
        ..MonitorRule::default()
    }
}

fn by_signer() -> EnclaveRule {
    EnclaveRule {
        mrsigner: Some(Hex(MRSIGNER)),
        isv_prod_id: Some(7),
        min_isv_svn: Some(3),
        ..EnclaveRule::default()
    }
}

/// Verifies evidence from an image that the owner signed.
fn verify_signed(rule: &MonitorRule, change: impl FnOnce(&mut snp::report::Report)) -> Outcome {
    verify_under(
        &monitors(std::slice::from_ref(rule)),
        |Evidence { report, .. }| {
            (report.id_key_digest, report.family_id, report.guest_svn) =
                (OWNER, FamilyId::DEFAULT.0, 2);
            change(report);
        },
    )
}

#[test]
fn nothing_is_trusted_without_an_expected_monitor() {
    refused(verify_under(&Policy::default(), |_| {}), NoExpectedMonitor);
    let partial = [
        MonitorRule::default(),
        MonitorRule {
            id_key_digest: None,
            ..by_owner()
        },
        MonitorRule {
            family_id: None,
            ..by_owner()
        },
        MonitorRule {
            min_guest_svn: None,
            ..by_owner()
        },
    ];
    for rule in partial {
        refused(verify_signed(&rule, |_| {}), NoExpectedMonitor);
        refused(
            verify_under(&monitors(&[by_measurement(MEASUREMENT), rule]), |_| {}),
            NoExpectedMonitor,
        );
    }
}

#[test]
fn nothing_is_trusted_without_an_expected_enclave() {
    refused(verify_under(&enclaves(&[]), |_| {}), NoExpectedEnclave);
    let partial = [
        EnclaveRule {
            mrsigner: None,
            ..by_signer()
        },
        EnclaveRule {
            isv_prod_id: None,
            ..by_signer()
        },
        EnclaveRule {
            min_isv_svn: None,
            ..by_signer()
        },
    ];
    for rule in partial {
        refused(
            verify_under(&enclaves(&[by_signer(), rule]), |_| {}),
            NoExpectedEnclave,
        );
    }
}

#[test]
fn report_data_is_compared_whole_or_waived() {
    refused(verify(|e| e.body.report_data[0] ^= 1), ReportDataMismatch);
    refused(verify(|e| e.body.report_data[63] = 1), ReportDataMismatch);
    let mut policy = Policy {
        any_report_data: true,
        ..policy("")
    };
    refused(
        verify_under(&policy, |e| e.body.report_data[0] ^= 1),
        ReportDataMismatch,
    );
    policy.report_data = None;
    verify_under(&policy, |e| e.body.report_data[0] ^= 1).unwrap();
    policy.any_report_data = false;
    refused(verify_under(&policy, |_| {}), NoExpectedReportData);
}

#[test]
fn a_rolling_upgrade_accepts_each_listed_measurement() {
    let policy = monitors(&[by_measurement([1; 48]), by_measurement([2; 48])]);
    verify_under(&policy, |e| e.report.measurement = [1; 48]).unwrap();
    verify_under(&policy, |e| e.report.measurement = [2; 48]).unwrap();
    assert_eq!(
        values(verify_under(&policy, |_| {}), MeasurementMismatch),
        [
            format!("{} or {}", "01".repeat(48), "02".repeat(48)),
            "11".repeat(48)
        ]
    );
}

#[test]
fn the_genuine_image_is_refused_under_a_key_that_the_policy_does_not_name() {
    let unsigned = by_measurement(MEASUREMENT);
    assert_eq!(
        values(verify_signed(&unsigned, |_| {}), IdKeyMismatch),
        ["none".into(), "55".repeat(48)]
    );
    let signed = MonitorRule {
        id_key_digest: Some(Hex(OWNER)),
        ..unsigned
    };
    verify_signed(&signed, |_| {}).unwrap();
    refused(
        verify_signed(&signed, |report| report.id_key_digest = [6; 48]),
        IdKeyMismatch,
    );
    refused(verify_under(&monitors(&[signed]), |_| {}), IdKeyMismatch);
}

#[test]
fn an_author_key_must_be_named_too() {
    let author = |report: &mut snp::report::Report| {
        (report.key_info, report.author_key_digest) = (1, [8; 48])
    };
    refused(verify_signed(&by_owner(), author), AuthorKeyMismatch);
    refused(
        verify_signed(&by_owner(), |report| report.key_info = 1),
        AuthorKeyMismatch,
    );
    let named = MonitorRule {
        author_key_digest: Some(Hex([8; 48])),
        ..by_owner()
    };
    verify_signed(&named, author).unwrap();
    refused(verify_signed(&named, |_| {}), AuthorKeyMismatch);
}

#[test]
fn the_owner_vouches_for_any_image_of_the_family_from_an_svn_on() {
    verify_signed(&by_owner(), |report| report.measurement = [9; 48]).unwrap();
    verify_signed(&by_owner(), |report| report.guest_svn = 3).unwrap();
    assert_eq!(
        values(
            verify_signed(&by_owner(), |report| report.guest_svn = 1),
            GuestSvnTooOld
        ),
        ["at least 2", "1"]
    );
    let other_family = verify_signed(&by_owner(), |report| report.family_id = [0; 16]);
    assert_eq!(
        values(other_family, FamilyIdMismatch),
        ["NestedSGX".into(), "00".repeat(16)]
    );
}

#[test]
fn entries_do_not_mix() {
    let other = EnclaveRule {
        mrsigner: Some(Hex([9; 32])),
        isv_prod_id: Some(8),
        ..by_signer()
    };
    let outcome = verify_under(&enclaves(&[other, by_signer()]), |e| {
        e.body.isv_prod_id = 8.into()
    });
    assert_eq!(values(outcome, IsvProdIdMismatch), ["7", "8"]);
}

#[test]
fn the_enclave_must_be_the_expected_one() {
    refused(verify(|e| e.body.mrenclave[31] ^= 1), MrenclaveMismatch);
    let policy = enclaves(&[by_signer()]);
    verify_under(&policy, |e| {
        (e.body.mrenclave, e.body.isv_svn) = ([9; 32], 4.into())
    })
    .unwrap();
    refused(
        verify_under(&policy, |e| e.body.mrsigner[31] ^= 1),
        MrsignerMismatch,
    );
    refused(
        verify_under(&policy, |e| e.body.isv_svn = 2.into()),
        IsvSvnTooOld,
    );
}

#[test]
fn kss_fields_count_when_named() {
    let check = |key: &str, value: String, change: fn(&mut Evidence)| {
        let policy = policy(&format!("{key} = {value}"));
        verify_under(&policy, change).unwrap();
        refused(verify_under(&policy, |_| {}), KssMismatch);
    };
    let ones = |size| format!("'{}'", "01".repeat(size));
    check("isv_family_id", ones(16), |e| e.body.isv_family_id.fill(1));
    check("isv_ext_prod_id", ones(16), |e| {
        e.body.isv_ext_prod_id.fill(1)
    });
    check("config_id", ones(64), |e| e.body.config_id.fill(1));
    check("min_config_svn", "1".into(), |e| {
        e.body.config_svn = 1.into()
    });
}

#[test]
fn a_debug_enclave_needs_its_own_consent() {
    let debug = |e: &mut Evidence| e.body.flags = 7.into();
    refused(verify(debug), DebugEnclave);
    refused(
        verify_under(&policy("[platform]\nallow_debug = true"), debug),
        DebugEnclave,
    );
    verify_under(
        &Policy {
            allow_debug_enclave: true,
            ..policy("")
        },
        debug,
    )
    .unwrap();
}

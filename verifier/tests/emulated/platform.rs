//! The SNP report, and the policy for the platform.

use nestedsgx_verifier::PlatformPolicy;
use nestedsgx_verifier::Reason::*;
use snp::report::Report;
use snp::tcb::TcbVersion;
use zerocopy::IntoBytes;

use super::*;

#[test]
fn versions_2_to_5_are_accepted_and_later_ones_on_request() {
    for version in 2..=5 {
        verify(|e| e.report.version = version).unwrap();
    }
    refused(verify(|e| e.report.version = 1), ReportVersion);
    assert_eq!(
        values(verify(|e| e.report.version = 6), ReportVersion),
        ["2 to 5", "6"]
    );
    let later = policy("[platform]\nmax_report_version = 6");
    verify_under(&later, |e| e.report.version = 6).unwrap();
    refused(
        verify_under(&later, |e| e.report.version = 7),
        ReportVersion,
    );
}

#[test]
fn firmware_may_use_reserved_bytes_that_it_signs() {
    verify(|e| e.report.as_mut_bytes()[0x208..0x2A0].fill(0xAB)).unwrap();
}

#[test]
fn the_signature_must_be_of_a_known_kind_and_fit() {
    refused(
        verify(|e| e.report.signature_algorithm = 2),
        ReportAlgorithm,
    );
    refused(verify(|e| e.report.key_info = 7 << 2), ReportAlgorithm);
    let mut verifier = verifier();
    verifier
        .add_certificates(&Evidence::new().certificates.concat())
        .unwrap();
    let check = |report: &[u8]| {
        verifier
            .verify_report(report, 0, &PlatformPolicy::default(), day(0))
            .into_result()
    };
    check(&Evidence::new().signed_report()).unwrap();
    // The measurement, R, the padding of R, and the last reserved byte.
    for at in [0x90, 0x2A0, 0x2D0, 0x49F] {
        let mut report = Evidence::new().signed_report();
        report[at] ^= 1;
        refused(check(&report), ReportSignature);
    }
}

#[test]
fn an_unknown_processor_is_named() {
    assert_eq!(
        values(
            verify(|e| e.report.processor.family = 0x1B),
            UnknownProcessor
        )[1],
        "family 0x1b, model 0x1"
    );
}

#[test]
fn a_quote_must_come_from_vmpl_0() {
    for vmpl in [1, 2, 3, u32::MAX] {
        assert_eq!(
            values(verify(|e| e.report.vmpl = vmpl), Vmpl),
            ["0".to_string(), vmpl.to_string()]
        );
    }
}

#[test]
fn debugging_and_migration_each_need_their_own_consent() {
    let [debug, migration] = ["allow_debug", "allow_migration_agent"]
        .map(|key| policy(&format!("[platform]\n{key} = true")));
    for (bit, reason, own, other) in [
        (19, DebugAllowed, &debug, &migration),
        (18, MigrationAgentAllowed, &migration, &debug),
    ] {
        let set = |e: &mut Evidence| e.report.policy |= 1 << bit;
        refused(verify(set), reason);
        refused(verify_under(other, set), reason);
        verify_under(own, set).unwrap();
    }
}

#[test]
fn a_policy_can_forbid_smt_and_require_the_alias_check() {
    let no_smt = policy("[platform]\nallow_smt = false");
    refused(verify_under(&no_smt, |_| {}), SmtAllowed);
    verify_under(&no_smt, |e| e.report.policy = 0x2_0000).unwrap();
    let checked = policy("[platform]\nrequire_alias_check = true");
    refused(
        verify_under(&checked, |e| e.report.platform_info = 0x1F),
        AliasCheckMissing,
    );
    verify_under(&checked, |e| e.report.platform_info = 0x20).unwrap();
}

#[test]
fn each_component_of_each_tcb_has_its_minimum() {
    let policy = policy(
        "[platform.minimum]\nmilan = { bootloader = 4, tee = 1, snp = 24, microcode = 219 }",
    );
    verify_under(&policy, |_| {}).unwrap();
    fn tcb<'a>(report: &'a mut Report, which: &str) -> &'a mut TcbVersion {
        match which {
            "reported" => &mut report.reported_tcb,
            "committed" => &mut report.committed_tcb,
            _ => &mut report.launch_tcb,
        }
    }
    for which in ["reported", "committed", "launch"] {
        for (component, byte) in [("bootloader", 0), ("tee", 1), ("snp", 6), ("microcode", 7)] {
            let outcome = verify_under(&policy, |e| {
                let tcb = tcb(&mut e.report, which);
                let older = tcb.0[byte] - 1;
                *tcb = TcbVersion::milan(255, 255, 255, 255);
                tcb.0[byte] = older;
                e.certificates[0] =
                    emulator::vcek(&emulator::CHIP_ID, e.report.reported_tcb, -1..1);
            });
            assert_eq!(
                refused(outcome, TcbTooOld).message,
                format!("{component} is too old in the {which} TCB")
            );
        }
    }
}

#[test]
fn minimums_for_one_product_shut_out_the_others() {
    let outcome = verify_under(&policy("[platform.minimum]\ngenoa = { snp = 1 }"), |_| {});
    assert_eq!(values(outcome, ProductNotAccepted), ["Genoa", "Milan"]);
}

#[test]
fn mitigations_must_hold_at_launch_and_now() {
    let policy = policy("[platform.minimum]\nmilan = { mitigations = 0b101 }");
    let check = |version, launch, current| {
        verify_under(&policy, |Evidence { report, .. }| {
            (
                report.version,
                report.launch_mitigations,
                report.current_mitigations,
            ) = (version, launch, current);
        })
    };
    check(5, 0b101, 0b111).unwrap();
    for outcome in [
        check(5, 0b100, 0b111),
        check(5, 0b111, 0b001),
        check(3, 0b111, 0b111),
    ] {
        refused(outcome, MitigationMissing);
    }
}

//! The library on evidence from real processors.

#[path = "support/cases.rs"]
mod cases;

use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

use cases::{Case, read};
use nestedsgx_abi::quote::{self, Quote, ReportBody};
use nestedsgx_verifier::{
    Claims, Link, PlatformPolicy, Policy, Reason, Refusal, Verdict, Verifier, input,
};
use serde_json::{Value, json};
use sev::parser::ByteParser;
use x509_cert::der::DateTime;
use zerocopy::{FromZeros, IntoBytes};

macro_rules! tests {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}

fn main() -> ExitCode {
    cases::run(tests![
        every_case_has_its_verdict_and_values_in_every_form,
        the_sev_crate_reads_the_same_fields,
        one_pool_of_all_certificates_serves_every_case,
        no_leaf_serves_another_case,
        no_real_report_vouches_for_an_aik,
        a_missing_certificate_comes_with_its_url,
        a_tampered_chain_is_not_amds,
        naming_amds_root_does_not_make_it_emulated,
        dates_count,
        crls_count,
        minimums_follow_the_products_layout,
        intel_quotes_are_refused_by_name,
    ])
}

fn time(text: &str) -> SystemTime {
    UNIX_EPOCH + text.parse::<DateTime>().unwrap().unix_duration()
}

fn with(files: &[&str]) -> Verifier {
    let mut verifier = Verifier::new();
    for file in files {
        verifier.add_certificates(&read(file)).unwrap();
    }
    verifier
}

fn own(case: &Case) -> Verifier {
    with(&[&case.leaf(), &case.file("chain.pem")])
}

fn judge(
    verifier: &Verifier,
    case: &Case,
    policy: &PlatformPolicy,
    at: &str,
) -> Result<Claims, Refusal> {
    let vmpl = case.expected["vmpl"].as_u64().unwrap() as u32;
    verifier
        .verify_report(&read(&case.file("report.bin")), vmpl, policy, time(at))
        .into_result()
}

fn lenient() -> PlatformPolicy {
    PlatformPolicy {
        allow_debug: true,
        ..PlatformPolicy::default()
    }
}

/// Whether the report is genuine, whatever its VMPL and guest policy.
fn genuine(verifier: &Verifier, case: &Case) -> Result<Claims, Refusal> {
    judge(verifier, case, &lenient(), case.text("check_time"))
}

fn every_case_has_its_verdict_and_values_in_every_form() {
    for case in cases::all("snp_report") {
        for (report, leaf) in case.forms() {
            let (verifier, at) = (
                with(&[&leaf, &case.file("chain.pem")]),
                time(case.text("check_time")),
            );
            let (reason, claims) =
                match verifier.verify_report(&read(&report), 0, &PlatformPolicy::default(), at) {
                    Verdict::Trusted(claims) => (None, claims),
                    Verdict::Refused {
                        refusal,
                        unverified,
                    } => (Some(refusal.reason.code()), unverified.unwrap()),
                };
            assert_eq!(reason, case.reason(), "{report} with {leaf}");
            assert_eq!(claims.report.as_bytes(), read(&case.file("report.bin")));
            assert!(!claims.emulated && !claims.revocation_checked);
            let product = claims.product.unwrap();
            assert_eq!(product.name(), case.text("family"));
            assert_eq!(
                hex::encode(claims.report.measurement),
                case.text("measurement")
            );
            let components = claims.report.reported_tcb.components(product);
            let tcb = Value::from_iter(
                components.map(|(component, version)| (component.name(), json!(version))),
            );
            assert_eq!(tcb, case.tcb("reported_tcb"));
        }
    }
}

fn the_sev_crate_reads_the_same_fields() {
    for case in cases::all("snp_report") {
        let bytes = read(&case.file("report.bin"));
        let ours = input::report(&bytes).unwrap();
        // That crate cannot tell the TCB's layout in such a report, and refuses it.
        if ours.version == 2 && ours.chip_id == [0; 64] {
            continue;
        }
        let theirs = sev::firmware::guest::AttestationReport::from_bytes(&bytes).unwrap();
        let rebuilt = input::report(json!(theirs).to_string().as_bytes());
        assert_eq!(rebuilt.as_ref(), Ok(&ours), "{}", case.name);
        assert_eq!(
            (ours.family_id, ours.image_id),
            (theirs.family_id, theirs.image_id)
        );
        assert_eq!(ours.id_key_digest, theirs.id_key_digest);
        assert_eq!(ours.author_key_digest, theirs.author_key_digest);
        assert_eq!(
            (ours.report_id, ours.migration_agent_id),
            (theirs.report_id, theirs.report_id_ma)
        );
        assert_eq!(ours.committed_firmware.build, theirs.committed.build);
    }
}

fn one_pool_of_all_certificates_serves_every_case() {
    let cases = cases::all("snp_report");
    let files: Vec<_> = cases
        .iter()
        .flat_map(|case| [case.leaf(), case.file("chain.pem")])
        .collect();
    let pool = with(&files.iter().map(String::as_str).collect::<Vec<_>>());
    for case in &cases {
        assert_eq!(genuine(&pool, case), Ok(genuine(&own(case), case).unwrap()));
    }
    // The first of these two certificates for one key is not valid yet.
    let case = cases::named("snp-milan-v3-reissued");
    let both = with(&[
        &case.leaf(),
        &case.file("vcek-reissued.pem"),
        &case.file("chain.pem"),
    ]);
    judge(&both, &case, &lenient(), "2026-01-01T00:00:00Z").unwrap();
}

fn no_leaf_serves_another_case() {
    let cases = cases::all("snp_report");
    for (case, other) in cases
        .iter()
        .flat_map(|case| cases.iter().map(move |other| (case, other)))
    {
        let same_key =
            case.expected["leaf"]["spki_sha256"] == other.expected["leaf"]["spki_sha256"];
        match judge(&own(other), case, &lenient(), other.text("check_time")) {
            Ok(_) => assert!(same_key, "{} with {}", case.name, other.name),
            Err(refusal) => assert!(
                !same_key && refusal.link == Link::Leaf && refusal.mismatch.is_some(),
                "{refusal}"
            ),
        }
    }
    // Turin's chip ID is compared at its own size.
    let case = cases::named("snp-turin-v5");
    let mut report = input::report(&read(&case.file("report.bin"))).unwrap();
    report.chip_id[7] ^= 1;
    let verdict = own(&case).verify_report(
        report.as_bytes(),
        0,
        &lenient(),
        time(case.text("check_time")),
    );
    let values = verdict.into_result().unwrap_err().mismatch.unwrap();
    assert_eq!(
        [values.expected, values.found],
        ["59790fb1c39f35c0", "59790fb1c39f35c1"]
    );
}

fn no_real_report_vouches_for_an_aik() {
    for case in cases::all("snp_report") {
        let report = read(&case.file("report.bin")).try_into().unwrap();
        let bare = Quote::new(ReportBody::new_zeroed(), &[1; 96], &report, |_| [1; 96]);
        let leaf = input::der_objects(&read(&case.leaf())).unwrap().remove(0);
        let intermediate = input::der_objects(&read(&case.file("chain.pem")))
            .unwrap()
            .remove(0);
        let mut buffer = [0; _];
        let quote =
            quote::append_certificates(&bare, &[&leaf, &intermediate], &mut buffer).unwrap();
        let verdict =
            Verifier::new().verify_quote(quote, &Policy::default(), time(case.text("check_time")));
        assert_eq!(
            verdict.into_result().unwrap_err().reason.code(),
            case.reason().unwrap_or("aik_not_bound")
        );
    }
}

fn a_missing_certificate_comes_with_its_url() {
    let hint = |name, files: &[&str]| {
        let refusal = genuine(&with(files), &cases::named(name)).unwrap_err();
        assert_eq!(refusal.reason, Reason::CertificateMissing);
        refusal.hint.unwrap()
    };
    assert_eq!(
        hint("snp-turin-v5", &[]),
        "`nestedsgx fetch` gets the VCEK from https://kdsintf.amd.com/vcek/v1/Turin/59790fb1c39f35c1\
         ?fmcSPL=1&blSPL=1&teeSPL=1&snpSPL=4&ucodeSPL=81"
    );
    let chip = cases::named("snp-milan-v2").text("chip_id").to_owned();
    assert!(hint("snp-milan-v2", &[]).contains(&format!(
        "/Milan/{chip}?blSPL=3&teeSPL=0&snpSPL=8&ucodeSPL=115 or "
    )));
    assert!(
        hint(
            "snp-genoa-v3",
            &["snp-genoa-v3/vcek.pem", "amd-milan/chain.pem"]
        )
        .ends_with("/vcek/v1/Genoa/cert_chain")
    );
    let vlek = "snp-milan-v3-vlek-vmpl1";
    assert!(hint(vlek, &[]).contains("cloud provider"));
    assert!(
        hint(
            vlek,
            &[&format!("{vlek}/certs.table"), "amd-milan/chain.pem"]
        )
        .ends_with("/vlek/v1/Milan/cert_chain")
    );
}

fn a_tampered_chain_is_not_amds() {
    let case = cases::named("snp-milan-v3");
    for tampered in 0..2 {
        let mut chain = input::der_objects(&read(&case.file("chain.pem"))).unwrap();
        *chain[tampered].last_mut().unwrap() ^= 1;
        let mut verifier = with(&[&case.leaf()]);
        verifier.add_certificates(&chain.concat()).unwrap();
        assert_eq!(
            genuine(&verifier, &case).unwrap_err().reason,
            Reason::UntrustedRoot
        );
    }
}

fn naming_amds_root_does_not_make_it_emulated() {
    for case in cases::all("snp_report") {
        let mut verifier = own(&case);
        verifier.trust_root(&read(&case.file("chain.pem"))).unwrap();
        assert!(!genuine(&verifier, &case).unwrap().emulated);
    }
}

fn dates_count() {
    let case = cases::named("snp-milan-v3-vlek-vmpl1");
    let at = |at| {
        judge(&own(&case), &case, &lenient(), at)
            .err()
            .map(|refusal| (refusal.reason, refusal.link))
    };
    assert_eq!(
        at("2024-12-10T22:14:20Z"),
        Some((Reason::CertificateNotYetValid, Link::Leaf))
    );
    assert_eq!(at("2024-12-10T22:14:21Z"), None);
    assert_eq!(at("2025-12-10T22:14:21Z"), None);
    assert_eq!(
        at("2025-12-10T22:14:22Z"),
        Some((Reason::CertificateExpired, Link::Leaf))
    );
    assert_eq!(
        at("2021-01-01T00:00:00Z"),
        Some((Reason::CertificateNotYetValid, Link::Intermediate))
    );
    assert_eq!(
        at("2046-01-01T00:00:00Z"),
        Some((Reason::CertificateExpired, Link::Root))
    );
}

fn crls_count() {
    let check = |name, crl: &[u8]| {
        let case = cases::named(name);
        let mut verifier = own(&case);
        verifier.add_crl(crl).unwrap();
        genuine(&verifier, &case)
            .map(|claims| claims.revocation_checked)
            .map_err(|refusal| refusal.reason)
    };
    let (mut milan, genoa) = (read("amd-milan/crl.der"), read("amd-genoa/crl.der"));
    assert_eq!(check("snp-milan-v2", &milan), Ok(true));
    assert_eq!(check("snp-milan-v3", &milan), Err(Reason::CrlNotCurrent));
    assert_eq!(check("snp-genoa-v3", &genoa), Err(Reason::CrlNotCurrent));
    assert_eq!(check("snp-milan-v2", &genoa), Err(Reason::CrlMissing));
    *milan.last_mut().unwrap() ^= 1;
    assert_eq!(check("snp-milan-v2", &milan), Err(Reason::CrlInvalid));
}

fn minimums_follow_the_products_layout() {
    let case = cases::named("snp-turin-v5");
    let check = |minimum: &str| {
        let policy =
            Policy::from_toml(format!("[platform.minimum.turin]\n{minimum}").as_bytes()).unwrap();
        judge(
            &own(&case),
            &case,
            &policy.platform,
            case.text("check_time"),
        )
        .err()
        .map(|refusal| refusal.reason)
    };
    for (component, version) in case.tcb("reported_tcb").as_object().unwrap() {
        assert_eq!(check(&format!("{component} = {version}")), None);
        assert_eq!(
            check(&format!("{component} = {}", version.as_u64().unwrap() + 1)),
            Some(Reason::TcbTooOld)
        );
    }
    assert_eq!(check("mitigations = 0x3f"), None);
    assert_eq!(check("mitigations = 0x40"), Some(Reason::MitigationMissing));
}

fn intel_quotes_are_refused_by_name() {
    for case in cases::all("sgx_quote") {
        let verdict = Verifier::new().verify_quote(
            &read(&case.file("quote.bin")),
            &Policy::default(),
            UNIX_EPOCH,
        );
        assert_eq!(
            verdict.into_result().unwrap_err().reason,
            Reason::IntelQuote
        );
    }
}

//! Reports of the SVSM attestation protocol.

use nestedsgx_verifier::{Link, Nonce, PlatformPolicy, input};

use super::emulator::VCEK;
use super::manifests::{SERVICE_NONCE, SGX_MANIFEST, evidence_for, services_manifest};
use super::*;

fn judge(evidence: &Evidence, nonce: &Nonce, manifest: &[u8]) -> Outcome {
    let mut verifier = verifier();
    let chain = [&VCEK[..], AUTHORITY.ask()].concat();
    verifier.add_certificates(&chain).unwrap();
    let (report, policy) = (evidence.signed_report(), PlatformPolicy::default());
    verifier
        .verify_service_report(&report, nonce, manifest, &policy, day(0))
        .into_result()
}

fn trusted(manifest: &[u8]) -> Claims {
    judge(&evidence_for(manifest), &SERVICE_NONCE, manifest).unwrap()
}

#[test]
fn a_services_manifest_is_listed_and_any_other_is_only_hashed() {
    let services = trusted(&services_manifest()).services.unwrap();
    let listed: Vec<_> = (services.iter())
        .map(|service| (&*service.guid, service.name(), &*service.manifest))
        .collect();
    assert_eq!(
        listed,
        [
            (
                "6f1d3a52-8c47-4e0b-9b6a-2d5e7c41a9f3",
                Some("SGX"),
                SGX_MANIFEST
            ),
            ("03020100-0504-0706-0809-0a0b0c0d0e0f", None, &[]),
        ]
    );
    for other in [SGX_MANIFEST, b"c0ffee\n", b""] {
        assert_eq!(trusted(other).services, None);
    }
}

#[test]
fn a_damaged_services_manifest_lists_nothing() {
    // The header's GUID, length and count, and the first entry's offset and length.
    for offset in [0, 16, 20, 40, 44] {
        for value in [200, u32::MAX] {
            let mut manifest = services_manifest();
            manifest[offset..][..4].copy_from_slice(&value.to_le_bytes());
            assert_eq!(trusted(&manifest).services, None, "{offset}");
        }
    }
    let mut overlapping = services_manifest();
    overlapping.copy_within(40..48, 64);
    assert_eq!(trusted(&overlapping).services, None);
}

#[test]
fn another_nonce_or_manifest_is_refused() {
    let manifest = services_manifest();
    let evidence = evidence_for(&manifest);
    let (mut other_nonce, mut changed) = (SERVICE_NONCE, manifest.clone());
    other_nonce[63] ^= 1;
    *changed.last_mut().unwrap() ^= 1;
    for (nonce, manifest) in [
        (other_nonce, &manifest[..]),
        (SERVICE_NONCE, &changed),
        (SERVICE_NONCE, &manifest[..manifest.len() - 1]),
        (SERVICE_NONCE, hex::encode(&manifest).as_bytes()),
    ] {
        let refusal = refused(
            judge(&evidence, &nonce, manifest),
            Reason::ReportDataMismatch,
        );
        assert_eq!(refusal.link, Link::Report);
    }
}

#[test]
fn the_right_hash_does_not_excuse_the_report() {
    let with = |change: fn(&mut Evidence)| {
        let mut evidence = evidence_for(SGX_MANIFEST);
        change(&mut evidence);
        judge(&evidence, &SERVICE_NONCE, SGX_MANIFEST)
    };
    refused(with(|it| it.report.vmpl = 2), Reason::Vmpl);
    refused(with(|it| it.report.policy |= 1 << 19), Reason::DebugAllowed);
    refused(with(|it| it.report.chip_id[0] ^= 1), Reason::ChipIdMismatch);
}

#[test]
fn a_nonce_has_64_bytes_raw_or_as_text() {
    let digits = [b'7'; 64];
    assert_eq!(input::nonce(&digits), Ok(digits));
    let text = hex::encode(SERVICE_NONCE) + "\n";
    assert_eq!(input::nonce(text.as_bytes()), Ok(SERVICE_NONCE));
    for (file, size) in [(&[1; 65][..], 65), (&text.as_bytes()[64..], 32), (b"", 0)] {
        let message = input::nonce(file).unwrap_err().message;
        assert_eq!(message, format!("a nonce has 64 bytes, not {size}"));
    }
}

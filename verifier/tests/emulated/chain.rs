//! Roots, certificates and revocation.

use nestedsgx_verifier::Reason::*;
use nestedsgx_verifier::{Link, Verdict};
use rsa::pkcs8::DecodePrivateKey;
use sev::certs::snp::{Chain, Verifiable};
use sev::parser::ByteParser;
use snp::tcb::TcbVersion;
use x509_cert::crl::CertificateList;
use x509_cert::der::asn1::{Any, BitString};
use x509_cert::der::{Decode, Encode};

use super::*;
use crate::emulator::{CHIP_ID, TCB, VCEK, days, vcek};

/// Where [`snp_chip::Authority::to_pem`] has the private keys.
const ARK_KEY: usize = 1;
const ASK_KEY: usize = 3;

/// Signs a changed certificate or CRL, as only a faulty or hostile issuer would.
fn sign(der: &[u8], key: usize) -> Vec<u8> {
    let blocks = pem::parse_many(AUTHORITY.to_pem().unwrap()).unwrap();
    let key = rsa::PrivateKey::from_pkcs8_der(blocks[key].contents()).unwrap();
    let mut parts = Vec::<Any>::from_der(der).unwrap();
    let signature = key
        .pss_sign::<sha2::Sha384>(&parts[0].to_der().unwrap())
        .unwrap();
    parts[2] = Any::encode_from(&BitString::from_bytes(&signature).unwrap()).unwrap();
    parts.to_der().unwrap()
}

fn replace(der: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = der
        .windows(old.len())
        .position(|bytes| bytes == old)
        .unwrap();
    [&der[..at], new, &der[at + old.len()..]].concat()
}

fn odd_vcek(old: &[u8], new: &[u8]) -> Vec<u8> {
    sign(&replace(&VCEK, old, new), ASK_KEY)
}

/// The end of the OID of AMD's extension with these last arcs.
fn amd_oid(arcs: &[u8]) -> Vec<u8> {
    [&[0x9C, 0x78, 1], arcs].concat()
}

#[test]
fn the_sev_crate_accepts_the_emulated_chain_and_report() {
    let chain = Chain::from_der(AUTHORITY.ark(), AUTHORITY.ask(), &VCEK).unwrap();
    let report =
        sev::firmware::guest::AttestationReport::from_bytes(&Evidence::new().signed_report())
            .unwrap();
    (&chain, &report).verify().unwrap();
}

#[test]
fn a_damaged_authority_is_an_error() {
    let blocks = pem::parse_many(AUTHORITY.to_pem().unwrap()).unwrap();
    let load = |order: &[usize]| {
        let blocks: Vec<_> = order.iter().map(|&index| blocks[index].clone()).collect();
        snp_chip::Authority::from_pem(&pem::encode_many(&blocks)).is_ok()
    };
    assert!(load(&[0, 1, 2, 3]));
    assert!(!load(&[0, 1, 2]) && !load(&[0, 1, 2, 1]) && !load(&[2, 3, 0, 1]));
}

#[test]
fn the_emulator_is_refused_by_name() {
    let mut verifier = Verifier::new();
    for quote in [
        Evidence::new().quote(),
        changed(|e| e.certificates.truncate(1)),
    ] {
        let verdict = verifier.verify_quote(&quote, &policy(""), day(0));
        assert!(
            matches!(&verdict, Verdict::Refused { unverified: Some(claims), .. } if claims.emulated)
        );
        refused(verdict.into_result(), EmulatedRoot);
    }
    verifier.add_certificates(AUTHORITY.ark()).unwrap();
    refused(
        verify_with(&verifier, &Evidence::new().quote()),
        EmulatedRoot,
    );
}

#[test]
fn a_root_is_trusted_by_its_key_and_not_its_name() {
    refused(
        verify(|e| e.certificates[1] = sign(AUTHORITY.ask(), ASK_KEY)),
        EmulatedRoot,
    );
}

#[test]
fn any_root_but_amds_is_emulated_whatever_its_name() {
    let rename = |der: &[u8]| replace(der, b"ARK-Milan-emulated", b"ARK-Milan-official");
    let quote = changed(|e| e.certificates[1] = sign(&rename(AUTHORITY.ask()), ARK_KEY));
    let mut verifier = verifier();
    assert_eq!(
        values(verify_with(&verifier, &quote), UntrustedRoot)[1],
        "ARK-Milan-official"
    );
    verifier
        .trust_root(&sign(&rename(&rename(AUTHORITY.ark())), ARK_KEY))
        .unwrap();
    assert!(verify_with(&verifier, &quote).unwrap().emulated);
}

#[test]
fn only_a_self_signed_certificate_can_be_a_root() {
    for file in [AUTHORITY.ask(), &VCEK, &sign(AUTHORITY.ark(), ASK_KEY)] {
        assert_eq!(
            Verifier::new().trust_root(file).unwrap_err().reason,
            Malformed
        );
    }
}

#[test]
fn the_intermediate_must_sign_the_leaf() {
    refused(
        verify(|e| e.certificates[0] = sign(&VCEK, ARK_KEY)),
        CertificateSignature,
    );
    // The last byte of the OID of RSASSA-PSS, inside and outside the signed part.
    let other = |der: &[u8]| replace(der, b"\xF7\x0D\x01\x01\x0A", b"\xF7\x0D\x01\x01\x0C");
    refused(
        verify(|e| e.certificates[0] = sign(&other(&VCEK), ASK_KEY)),
        CertificateSignature,
    );
    refused(
        verify(|e| e.certificates[0] = sign(&other(&other(&VCEK)), ASK_KEY)),
        CertificateSignature,
    );
}

#[test]
fn the_intermediate_must_be_a_certificate_authority() {
    let changes: [(&[u8], &[u8], &str); 3] = [
        (
            b"\x30\x06\x01\x01\xFF",
            b"\x30\x06\x01\x01\x00",
            "may not sign",
        ),
        (b"\x03\x02\x02\x04", b"\x03\x02\x01\x02", "may not sign"),
        (
            b"\x55\x1D\x0F",
            b"\x55\x1D\x1E",
            "critical extension 2.5.29.30",
        ),
    ];
    for (old, new, fault) in changes {
        let outcome =
            verify(|e| e.certificates[1] = sign(&replace(AUTHORITY.ask(), old, new), ARK_KEY));
        let refusal = refused(outcome, CertificateProfile);
        assert!(
            refusal.link == Link::Intermediate && refusal.message.contains(fault),
            "{refusal}"
        );
    }
}

#[test]
fn an_odd_leaf_is_an_error() {
    let leaves = [
        (odd_vcek(b"Milan-B0", b"Paris-B0"), "unknown product"),
        (odd_vcek(b"Milan-B0", b"Turin-B0"), "wrong size"),
        (
            odd_vcek(&amd_oid(&[4]), &amd_oid(&[6])),
            "a chip or a provider",
        ),
        (
            odd_vcek(&amd_oid(&[1]), &amd_oid(&[5])),
            "a chip or a provider",
        ),
        (
            odd_vcek(&amd_oid(&[3, 3]), &amd_oid(&[3, 10])),
            "snp version",
        ),
        (
            odd_vcek(b"\x02\x02\x00\xDB", b"\x02\x02\x01\xDB"),
            "microcode version",
        ),
    ];
    for (leaf, fault) in leaves {
        let refusal = refused(verify(|e| e.certificates[0] = leaf), CertificateProfile);
        assert!(refusal.message.contains(fault), "{refusal}");
    }
}

#[test]
fn every_certificate_must_be_valid_at_the_time() {
    refused(
        verify(|e| e.certificates[0] = vcek(&CHIP_ID, TCB, 1..2)),
        CertificateNotYetValid,
    );
    let old = verify(|e| e.certificates[0] = vcek(&CHIP_ID, TCB, -2..-1));
    assert_eq!(
        values(old, CertificateExpired),
        [
            "valid at 2030-01-01T00:00:00Z",
            "valid from 2029-12-30T00:00:00Z to 2029-12-31T00:00:00Z"
        ]
    );
    let ask = sign(
        &replace(AUTHORITY.ask(), b"320927000000Z", b"290927000000Z"),
        ARK_KEY,
    );
    assert_eq!(
        refused(verify(|e| e.certificates[1] = ask), CertificateExpired).link,
        Link::Intermediate
    );
    let late = verifier().verify_quote(&Evidence::new().quote(), &policy(""), day(1001));
    assert_eq!(
        refused(late.into_result(), CertificateExpired).link,
        Link::Root
    );
}

#[test]
fn the_leaf_must_be_for_this_product_chip_and_tcb() {
    assert_eq!(
        values(verify(|e| e.report.processor.model = 0x11), ProductMismatch),
        ["Genoa", "Milan"]
    );
    let [report, leaf] = values(verify(|e| e.report.chip_id[63] = 0), ChipIdMismatch);
    assert!(report.ends_with("c100") && leaf == hex::encode(CHIP_ID));
    for byte in [0, 1, 6, 7] {
        refused(verify(|e| e.report.reported_tcb.0[byte] += 1), TcbMismatch);
    }
    assert_eq!(
        values(
            verify(|e| e.report.reported_tcb = TcbVersion::milan(4, 1, 23, 219)),
            TcbMismatch
        ),
        [
            "bootloader=4 tee=1 snp=23 microcode=219",
            "bootloader=4 tee=1 snp=24 microcode=219"
        ]
    );
}

#[test]
fn a_vlek_serves_only_reports_that_name_one() {
    let vlek = odd_vcek(&amd_oid(&[4]), &amd_oid(&[5]));
    assert_eq!(
        values(verify(|e| e.certificates[0] = vlek.clone()), SignerMismatch),
        ["VCEK", "VLEK"]
    );
    assert_eq!(
        values(verify(|e| e.report.key_info = 4), SignerMismatch),
        ["VLEK", "VCEK"]
    );
    verify(|e| (e.certificates[0], e.report.key_info, e.report.chip_id) = (vlek, 4, [0; 64]))
        .unwrap();
}

#[test]
fn a_masked_chip_id_needs_consent() {
    let mask = |e: &mut Evidence| e.report.chip_id = [0; 64];
    refused(verify(mask), ChipIdMasked);
    verify_under(&policy("[platform]\nallow_masked_chip_id = true"), mask).unwrap();
}

#[test]
fn the_right_leaf_is_picked_from_many() {
    let quote = changed(|e| drop(e.certificates.remove(0)));
    let mut verifier = verifier();
    verifier
        .add_certificates(&vcek(&[7; 64], TCB, -1..1))
        .unwrap();
    verifier
        .add_certificates(&vcek(&CHIP_ID, TcbVersion::default(), -1..1))
        .unwrap();
    let url = format!(
        "/vcek/v1/Milan/{}?blSPL=4&teeSPL=1&snpSPL=24&ucodeSPL=219",
        hex::encode(CHIP_ID)
    );
    assert!(
        refused(verify_with(&verifier, &quote), CertificateMissing)
            .hint
            .unwrap()
            .contains(&(url + "\n  AMD knows no emulated chip"))
    );
    verifier
        .add_certificates(&vcek(&CHIP_ID, TCB, -2..-1))
        .unwrap();
    refused(verify_with(&verifier, &quote), CertificateExpired);
    verifier.add_certificates(&VCEK).unwrap();
    verify_with(&verifier, &quote).unwrap();
}

fn with_crls(crls: &[&[u8]]) -> Outcome {
    let mut verifier = verifier();
    verifier.add_crl(&crls.concat()).unwrap();
    verify_with(&verifier, &Evidence::new().quote())
}

fn crl(revoked: &[&[u8]], validity: std::ops::Range<i64>) -> Vec<u8> {
    AUTHORITY.issue_crl(revoked, days(validity)).unwrap()
}

#[test]
fn a_current_crl_clears_the_chain() {
    assert!(with_crls(&[&crl(&[], -1..1)]).unwrap().revocation_checked);
    assert!(
        with_crls(&[&crl(&[], -9..-8), &crl(&[AUTHORITY.ark()], -1..1)])
            .unwrap()
            .revocation_checked
    );
    refused(with_crls(&[&crl(&[], -2..-1)]), CrlNotCurrent);
    refused(with_crls(&[&crl(&[], 1..2)]), CrlNotCurrent);
    refused(
        verify_under(&policy("[platform]\nrequire_crl = true"), |_| {}),
        CrlMissing,
    );
}

#[test]
fn a_revoked_intermediate_stays_revoked() {
    refused(with_crls(&[&crl(&[AUTHORITY.ask()], -1..1)]), Revoked);
    refused(
        with_crls(&[&crl(&[], -1..1), &crl(&[AUTHORITY.ask()], -9..-8)]),
        Revoked,
    );
}

#[test]
fn a_crl_must_be_the_roots_whole_word() {
    let sound = crl(&[], -1..1);
    refused(with_crls(&[&sign(&sound, ASK_KEY)]), CrlInvalid);
    refused(
        with_crls(&[&replace(&sound, b"ARK-Milan", b"ARK-Genoa")]),
        CrlMissing,
    );
    let edited = |edit: fn(&mut CertificateList)| {
        let mut list = CertificateList::from_der(&sound).unwrap();
        edit(&mut list);
        with_crls(&[&sign(&list.to_der().unwrap(), ARK_KEY)])
    };
    refused(
        edited(|list| list.tbs_cert_list.crl_extensions.as_mut().unwrap()[0].critical = true),
        CrlInvalid,
    );
    refused(
        edited(|list| list.tbs_cert_list.next_update = None),
        CrlNotCurrent,
    );
}

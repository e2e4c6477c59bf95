//! The quote's own links: framing, the AIK and its signature.

use nestedsgx_abi::quote::Quote;
use nestedsgx_verifier::Reason::*;

use super::*;
use crate::emulator::{MRENCLAVE, VCEK, key};

#[test]
fn a_sound_quote_is_trusted_and_says_emulated() {
    let claims = verify(|_| {}).unwrap();
    assert!(claims.emulated && !claims.revocation_checked);
    assert_eq!(claims.enclave.unwrap().mrenclave, MRENCLAVE);
}

/// The verifier also has good copies of the certificates, and the policy names
/// as little as it can, so that neither covers for a missing check.
#[test]
fn no_byte_can_change() {
    let mut verifier = verifier();
    verifier
        .add_certificates(&[&VCEK[..], AUTHORITY.ask()].concat())
        .unwrap();
    let policy = Policy {
        report_data: None,
        any_report_data: true,
        allow_debug_enclave: true,
        ..policy("")
    };
    let trusted = |quote: &[u8]| {
        verifier
            .verify_quote(quote, &policy, day(0))
            .into_result()
            .is_ok()
    };
    let mut quote = Evidence::new().quote();
    assert!(trusted(&quote));

    // The unsigned bytes of a certificate, at its start and before its signature, get each bit flipped.
    let starts = [Quote::SIZE, Quote::SIZE + VCEK.len()];
    let ends = [starts[1], quote.len()];
    let unsigned = |at| {
        starts.iter().any(|&start| (start..start + 4).contains(&at))
            || ends.iter().any(|&end| (end - 600..end - 512).contains(&at))
    };
    for at in 0..quote.len() {
        let masks = if unsigned(at) {
            vec![1, 2, 4, 8, 16, 32, 64, 128, 255]
        } else {
            vec![1 << (at % 8)]
        };
        for mask in masks {
            quote[at] ^= mask;
            assert!(!trusted(&quote), "byte {at} ^ {mask:#x}");
            quote[at] ^= mask;
        }
    }
}

#[test]
fn no_byte_can_be_cut_or_added() {
    let (verifier, quote) = (verifier(), Evidence::new().quote());
    for length in 0..quote.len() {
        refused(verify_with(&verifier, &quote[..length]), Malformed);
    }
    refused(
        verify_with(&verifier, &[&quote[..], &[0]].concat()),
        Malformed,
    );
    refused(verify(|e| e.certificates.push(vec![0])), Malformed);
    refused(
        verify_with(&verifier, &[&quote[..], &quote].concat()),
        TooLarge,
    );
}

#[test]
fn the_header_is_fixed() {
    let with_byte = |at: usize| {
        let mut quote = Evidence::new().quote();
        quote[at] = 2;
        verify_with(&verifier(), &quote)
    };
    assert_eq!(values(with_byte(8), QuoteVersion), ["1", "2"]);
    refused(with_byte(47), Malformed);
}

#[test]
fn another_format_is_refused_with_both_versions_and_what_to_upgrade() {
    for (version, part) in [(2, "this program's"), (0, "the monitor's image")] {
        let mut quote = Evidence::new().quote();
        quote[8] = version;
        // Another format need not have this one's length.
        quote.truncate(100);
        let refusal = verify_with(&verifier(), &quote).unwrap_err();
        let words = format!("version {version}, and this program reads version 1: upgrade {part}");
        assert_eq!(refusal.reason, QuoteVersion);
        assert!(refusal.message.contains(&words), "{refusal}");
    }
}

#[test]
fn the_report_must_name_the_aik_under_the_tag() {
    refused(verify(|e| e.aik = key(9)), AikNotBound);
    refused(verify(|e| e.report.report_data[0] ^= 1), AikNotBound);
}

#[test]
fn the_aik_must_sign_this_body() {
    let mut quote = changed(|e| e.body.mrenclave = [9; 32]);
    quote[48..432].copy_from_slice(&Evidence::new().quote()[48..432]);
    refused(verify_with(&verifier(), &quote), QuoteSignature);
}

#[test]
fn a_quote_holds_only_the_certificates_that_it_needs() {
    refused(
        verify(|e| e.certificates.push(AUTHORITY.ark().into())),
        Malformed,
    );
    refused(
        verify(|e| e.certificates.insert(0, VCEK.clone())),
        Malformed,
    );
    refused(verify(|e| e.certificates.reverse()), Malformed);
}

#[test]
fn the_verifier_supplies_what_the_guest_left_out() {
    let mut supplied = verifier();
    supplied
        .add_certificates(&[AUTHORITY.ask(), &VCEK].concat())
        .unwrap();
    for left_out in [0..1, 1..2, 0..2] {
        let quote = changed(|e| drop(e.certificates.drain(left_out)));
        verify_with(&supplied, &quote).unwrap();
        refused(verify_with(&verifier(), &quote), CertificateMissing);
    }
}

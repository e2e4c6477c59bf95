//! The forms in which users bring evidence and policies.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use nestedsgx_verifier::Reason::*;
use nestedsgx_verifier::{FamilyId, input};
use snp::certs;
use snp_chip::certificate_pem;
use zerocopy::IntoBytes;

use super::*;
use crate::emulator::VCEK;

/// A text as editors and shells save it.
fn saved(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    vec![
        text.into(),
        format!("\n{text}\n\n").into(),
        text.replace('\n', " \n  ").into(),
        marked.into(),
        utf16,
    ]
}

fn wrapped(text: &str, width: usize) -> String {
    text.as_bytes()
        .chunks(width)
        .map(|line| str::from_utf8(line).unwrap().to_owned() + "\n")
        .collect()
}

fn spellings(bytes: &[u8]) -> Vec<Vec<u8>> {
    let texts = [
        hex::encode(bytes),
        wrapped(&hex::encode_upper(bytes), 61),
        format!("0x{}", hex::encode(bytes)),
        bytes.iter().map(|byte| format!("0X{byte:02x}, ")).collect(),
        wrapped(&STANDARD.encode(bytes), 76),
        URL_SAFE_NO_PAD.encode(bytes),
    ];
    texts
        .iter()
        .flat_map(|text| saved(text))
        .chain([bytes.to_vec()])
        .collect()
}

pub fn table(entries: &[(certs::Guid, &[u8])]) -> Vec<u8> {
    let mut pages = vec![0; 0x4000];
    certs::write(entries, &mut pages).unwrap();
    pages
}

#[test]
fn every_spelling_of_a_report_or_quote_is_the_same() {
    let evidence = Evidence::new();
    for file in spellings(&evidence.signed_report()) {
        assert_eq!(
            input::report(&file).unwrap().as_bytes(),
            evidence.signed_report()
        );
    }
    let expected = verify(|_| {}).unwrap();
    for file in spellings(&evidence.quote()) {
        assert_eq!(verify_with(&verifier(), &file).unwrap(), expected);
    }
}

#[test]
fn every_form_and_order_of_certificates_is_the_same() {
    let der = [&VCEK[..], AUTHORITY.ask(), AUTHORITY.ark()];
    let guids = [certs::VCEK, certs::ASK, certs::ARK];
    let pem = der.map(certificate_pem);
    let bare = changed(|e| e.certificates.clear());
    let expected = verify(|_| {}).unwrap();
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let mut files = saved(
            &order
                .map(|index| format!("subject=a comment\n{}", pem[index]))
                .concat(),
        );
        files.extend(spellings(&order.map(|index| der[index]).concat()));
        files.push(table(
            &order.map(|index| (guids[index], pem[index].as_bytes())),
        ));
        files.push(table(
            &[
                &[([9; 16], &b"the host's own"[..])],
                &order.map(|index| (guids[index], der[index]))[..],
            ]
            .concat(),
        ));
        for file in files {
            let mut verifier = verifier();
            verifier.add_certificates(&file).unwrap();
            assert_eq!(verify_with(&verifier, &bare).unwrap(), expected);
        }
    }
}

#[test]
fn truncated_input_is_unreadable() {
    let report = Evidence::new().signed_report();
    let pem = certificate_pem(&VCEK);
    let mut whole_table = table(&[(certs::VCEK, &VCEK)]);
    whole_table.truncate(48 + VCEK.len());
    for file in [&report[..], hex::encode(report).as_bytes()] {
        for length in 0..file.len() {
            assert!(
                input::report(&file[..length])
                    .unwrap_err()
                    .reason
                    .is_unreadable()
            );
        }
    }
    for file in [&VCEK[..], pem.trim_end().as_bytes(), &whole_table] {
        for length in 0..file.len() {
            assert!(
                Verifier::new()
                    .add_certificates(&file[..length])
                    .unwrap_err()
                    .reason
                    .is_unreadable()
            );
        }
    }
    let bundle = pem.repeat(2);
    assert!(input::certificates(&bundle.as_bytes()[..bundle.len() - 100]).is_err());
}

#[test]
fn zeros_and_oversized_input_are_named() {
    for file in spellings(&[0; 0x4A0]) {
        assert_eq!(input::report(&file).unwrap_err().reason, AllZero);
        refused(verify_with(&verifier(), &file), AllZero);
    }
    let wrapper = [&b"HCLA"[..], &[0; 2000]].concat();
    assert_eq!(input::report(&wrapper).unwrap_err().reason, AllZero);
    let huge = vec![b'1'; input::MAX_SIZE + 1];
    assert!(
        refused(verify_with(&verifier(), &huge), TooLarge)
            .message
            .contains("1048576")
    );
    assert_eq!(
        Verifier::new().add_certificates(&huge).unwrap_err().reason,
        TooLarge
    );
    assert_eq!(Policy::from_toml(&huge).unwrap_err().reason, TooLarge);
}

#[test]
fn the_wrong_kind_of_file_is_named() {
    let evidence = Evidence::new();
    let hint = refused(
        verify_with(&verifier(), &evidence.signed_report()),
        Malformed,
    )
    .hint;
    assert!(hint.unwrap().contains("verify-report"));
    assert!(
        input::report(&evidence.quote())
            .unwrap_err()
            .message
            .contains("NestedSGX quote")
    );
    assert!(
        Verifier::new()
            .add_crl(&VCEK)
            .unwrap_err()
            .message
            .contains("no CRL")
    );
    let typo = hex::encode(evidence.signed_report()).replacen('0', "O", 1);
    assert!(
        input::report(typo.as_bytes())
            .unwrap_err()
            .message
            .contains("hex but for 'O', digit 1")
    );
    let mut intel = vec![0; 1456];
    hex::decode_to_slice(
        "030002000000000008000d00939a7233f79c4ca9940a0db3957f0607",
        &mut intel[..28],
    )
    .unwrap();
    refused(verify_with(&verifier(), &intel), IntelQuote);
}

#[test]
fn overlapping_table_entries_are_unreadable() {
    let mut table = table(&[(certs::VCEK, &VCEK), (certs::ASK, &[])]);
    table.truncate(72 + VCEK.len());
    table.copy_within(16..24, 40);
    assert!(
        input::certificates(&table)
            .unwrap_err()
            .message
            .contains("overlap")
    );
}

#[test]
fn a_policy_reads_the_same_however_it_is_saved() {
    for file in saved(&emulator::policy()) {
        assert_eq!(Policy::from_toml(&file), Ok(policy("")));
    }
}

#[test]
fn a_slip_in_a_policy_is_an_error() {
    let slips = [
        ("allow_debug = true", "unknown field `allow_debug`"),
        ("[platform]\nvmpl = 2", "unknown field `vmpl`"),
        ("[platform.minimum.rome]", "unknown field `rome`"),
        (
            "[platform.minimum.milan]\nucode = 1",
            "unknown field `ucode`",
        ),
        ("[platform.minimum.milan]\nfmc = 1", "no TCB component fmc"),
        ("[platform.minimum.milan]\nsnp = 256", "line 2"),
        ("[[monitor]]\nmin_svn = 1", "unknown field `min_svn`"),
        ("[[monitor]]\nmeasurement = 'abcd'", "4 hex digits, not 96"),
        (
            "[[enclave]]\nreport_data = '00'",
            "unknown field `report_data`",
        ),
        ("report_data = ''", "1 to 64 bytes"),
    ];
    for (text, cause) in slips {
        let refusal = Policy::from_toml(text.as_bytes()).unwrap_err();
        assert!(
            refusal.reason == InvalidPolicy && refusal.message.contains(cause),
            "{refusal}"
        );
    }
}

#[test]
fn a_family_id_is_a_name_or_hex() {
    assert_eq!(
        "4e657374656453475800000000000000".parse(),
        Ok(FamilyId::DEFAULT)
    );
    for text in [
        "NestedSGX",
        "sixteen-letters!",
        "01000000000000000000000000000002",
    ] {
        assert_eq!(text.parse::<FamilyId>().unwrap().to_string(), text);
    }
    for text in ["", "seventeen-letters", "two words"] {
        assert!(text.parse::<FamilyId>().is_err());
    }
}

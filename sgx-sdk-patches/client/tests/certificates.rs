//! Certificates from a folder, as users have them.

#[path = "../../../verifier/tests/support/emulator.rs"]
mod emulator;

use std::{fs, io};

use emulator::{AUTHORITY, Evidence, VCEK};
use nestedsgx_client::{Certificates, is_version_mismatch};
use snp_chip::certificate_pem;

const KEY_INFO_VLEK: u32 = 1 << 2;

fn quote(key_info: u32, certificates: &[&[u8]]) -> Vec<u8> {
    let mut evidence = Evidence::new();
    evidence.report.key_info = key_info;
    evidence.certificates = certificates.iter().map(|der| der.to_vec()).collect();
    evidence.quote()
}

fn append(key_info: u32, files: &[(&str, &[u8])]) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents)?;
    }
    Certificates::in_folder(folder.path()).append_to(&quote(key_info, &[]))
}

#[test]
fn der_and_pem_give_the_same_quote_with_no_root_in_it() {
    let (ask, ark) = (AUTHORITY.ask(), AUTHORITY.ark());
    let expected = quote(0, &[&VCEK, ask]);
    let der = [("vcek.der", &VCEK[..]), ("ask.der", ask), ("ark.der", ark)];
    assert_eq!(append(0, &der).unwrap(), expected);

    let vcek = format!("\u{feff}{}", certificate_pem(&VCEK).replace('\n', "\r\n"));
    let chain = certificate_pem(ark) + &certificate_pem(ask);
    let pem = [("vcek.pem", vcek.as_bytes()), ("ask.pem", chain.as_bytes())];
    assert_eq!(append(0, &pem).unwrap(), expected);
}

#[test]
fn only_the_files_for_the_reports_signer_are_used() {
    let files = [("vcek.der", &VCEK[..]), ("asvk.der", AUTHORITY.ask())];
    assert_eq!(append(0, &files).unwrap(), quote(0, &[&VCEK]));
    assert_eq!(
        append(KEY_INFO_VLEK, &files).unwrap(),
        quote(KEY_INFO_VLEK, &[AUTHORITY.ask()])
    );
    assert_eq!(append(0, &[]).unwrap(), quote(0, &[]));
}

#[test]
fn the_size_of_a_quote_is_known_before_it_is_made() {
    let folder = tempfile::tempdir().unwrap();
    let size = || Certificates::in_folder(folder.path()).quote_size().unwrap();
    let add = |name, der: &[u8]| fs::write(folder.path().join(name), der).unwrap();
    assert_eq!(size(), quote(0, &[]).len());
    add("vlek.der", &VCEK);
    assert_eq!(size(), quote(KEY_INFO_VLEK, &[&VCEK]).len());
    add("vcek.der", &VCEK);
    add("ask.pem", certificate_pem(AUTHORITY.ask()).as_bytes());
    assert_eq!(size(), quote(0, &[&VCEK, AUTHORITY.ask()]).len());
}

#[test]
fn a_wrong_file_is_an_error_that_names_it() {
    let two = [&VCEK, AUTHORITY.ask()].concat();
    for contents in [
        &b""[..],
        b"text",
        &[0; 100],
        &VCEK[..100],
        &two,
        AUTHORITY.ark(),
    ] {
        let error = append(0, &[("vcek.der", contents)]).unwrap_err();
        assert!(error.to_string().contains("vcek.der"), "{error}");
    }
}

#[test]
fn a_named_folder_must_exist() {
    let parent = tempfile::tempdir().unwrap();
    let certificates = Certificates::in_folder(parent.path().join("typo"));
    let error = certificates.append_to(&quote(0, &[])).unwrap_err();
    assert!(error.to_string().contains("typo"), "{error}");
}

#[test]
fn a_newer_monitors_quote_is_no_fault_of_the_certificates() {
    let (folder, mut newer) = (tempfile::tempdir().unwrap(), quote(0, &[]));
    newer[8] = 2;
    let certificates = Certificates::in_folder(folder.path());
    let error = certificates.append_to(&newer).unwrap_err();
    assert!(is_version_mismatch(&error));
    let words = "format version 2, and this program reads version 1: upgrade this program's";
    assert!(error.to_string().contains(words), "{error}");

    let damaged = certificates.append_to(&quote(0, &[])[..500]).unwrap_err();
    assert!(!is_version_mismatch(&damaged));
}

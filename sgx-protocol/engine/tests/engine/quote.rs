//! Quotes, checked by OpenSSL at the offsets that the documentation gives.

use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcGroup, EcKey, EcPoint};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::sha::sha384;

use crate::keys::*;
use crate::prelude::*;

type QuoteBytes = [u8; 1812];

const AIK: std::ops::Range<usize> = 436..532;
const SNP_REPORT: usize = 628;

pub fn target_info(app: &mut App) -> [u8; 512] {
    let target_info = app.driver.guest(&[0xff_u8; 512]);
    app.driver.finish(GetTargetInfo {
        target_info,
        ..GetTargetInfo::default()
    });
    app.driver.read_guest(target_info)
}

fn report(app: &mut App) -> [u8; 432] {
    let target = target_info(app);
    app.ereport(target, [0xda; 64])
}

/// A refusal must write nothing.
pub fn quote(app: &mut App, report: &[u8; 432]) -> Result<QuoteBytes, (Status, Detail)> {
    let answer = app.driver.call(GetQuote {
        report: app.driver.guest(report),
        quote: app.driver.guest(&0u8),
        ..GetQuote::default()
    });
    let quote: QuoteBytes = app.driver.read_guest(answer.quote);
    if answer.status() != Status::OK {
        assert_eq!((answer.quote_size, quote), (0, [0; _]));
        return Err((answer.status(), answer.head.detail));
    }
    assert_eq!(answer.quote_size, 1812);
    Ok(quote)
}

const BAD_MAC: Result<QuoteBytes, (Status, Detail)> = Err((Status::INVALID, Detail::REPORT_MAC));

#[test]
fn the_aik_signs_the_report_and_the_firmware_names_the_aik() {
    let mut app = App::with_keys();
    let report = report(&mut app);
    let quote = quote(&mut app, &report).unwrap();
    assert_eq!(quote[..10], *b"NSGXQUOT\x01\0");
    assert_eq!(quote[48..432], report[..384]);

    let curve = EcGroup::from_curve_name(Nid::SECP384R1).unwrap();
    let point = [&[4], &quote[AIK]].concat();
    let point = EcPoint::from_bytes(&curve, &point, &mut BigNumContext::new().unwrap()).unwrap();
    let aik = EcKey::from_public_key(&curve, &point).unwrap();
    let [r, s] = [532, 580].map(|at| BigNum::from_slice(&quote[at..][..48]).unwrap());
    let signature = EcdsaSig::from_private_components(r, s).unwrap();
    assert!(signature.verify(&sha384(&quote[..432]), &aik).unwrap());

    let data = [&b"NestedSGX AIK v1"[..], &sha384(&quote[AIK])].concat();
    assert_eq!(quote[SNP_REPORT + 0x50..][..64], data);
}

#[test]
fn any_changed_byte_of_the_report_is_refused() {
    let mut app = App::with_keys();
    let genuine = report(&mut app);
    for index in 0..genuine.len() {
        let mut changed = genuine;
        changed[index] ^= 1;
        assert_eq!(quote(&mut app, &changed), BAD_MAC, "byte {index}");
    }
    assert_eq!(quote(&mut app, &[0; 432]), BAD_MAC);
    assert_eq!(app.firmware_requests(), 0);
}

#[test]
fn a_report_for_another_target_is_refused() {
    let mut app = App::with_keys();
    let report = app.ereport([0; 512], [0xda; 64]);
    assert_eq!(quote(&mut app, &report), BAD_MAC);
}

#[test]
fn each_boot_has_its_own_aik_and_refuses_the_reports_of_others() {
    let mut boots = [0, 100].map(|seed| App::on(Fake::new(EPC_PAGES as usize, seed)));
    let reports = boots.each_mut().map(report);
    assert_eq!(quote(&mut boots[1], &reports[0]), BAD_MAC);
    let [first, second] = [0, 1].map(|boot| quote(&mut boots[boot], &reports[boot]).unwrap());
    assert_ne!(first[AIK], second[AIK]);
}

/// Whoever had that key could forge the report of any enclave.
#[test]
fn no_enclave_has_the_monitors_report_key() {
    let mut app = App::with_keys();
    let (target, report) = (target_info(&mut app), report(&mut app));
    assert_eq!(target[32..], [0; 480]);
    let mut lookalike = Identity {
        mrenclave: target[..32].try_into().unwrap(),
        flags: 0,
        xfrm: 0,
        miscselect: 0,
        configid: [0; 64],
        configsvn: 0,
        ..IDENTITY
    };
    app.assume(lookalike);
    assert!(app.accepts(&report));
    // INIT, without which it could not have been entered.
    lookalike.flags = 1;
    app.assume(lookalike);
    assert!(!app.accepts(&report));
}

#[test]
fn the_snp_report_is_kept_until_it_is_refreshed() {
    let mut app = App::with_keys();
    let report = report(&mut app);
    let first = quote(&mut app, &report).unwrap();
    assert_eq!(quote(&mut app, &report), Ok(first));
    app.driver.finish(RefreshReport::default());
    let second = quote(&mut app, &report).unwrap();
    assert_eq!((first[SNP_REPORT], second[SNP_REPORT]), (1, 2));
    assert_eq!(first[AIK], second[AIK]);
}

fn firmware_error(error: FirmwareError, status: Status) {
    let mut app = App::with_keys();
    let report = report(&mut app);
    app.fail_firmware(&[error]);
    assert_eq!(quote(&mut app, &report), Err((status, Detail::NONE)));
    let before = quote(&mut app, &report).unwrap();

    app.fail_firmware(&[error]);
    assert_eq!(app.driver.call(RefreshReport::default()).status(), status);
    assert_eq!(quote(&mut app, &report), Ok(before));
}

cases!(firmware_error {
    throttling_gives_no_quote_and_keeps_the_old_report: FirmwareError::Throttled, Status::THROTTLED;
    failure_gives_no_quote_and_keeps_the_old_report: FirmwareError::Failed, Status::FIRMWARE_FAILED;
});

#[test]
fn pages_must_be_whole_pages_of_the_guest() {
    let mut app = App::with_keys();
    let report = report(&mut app);
    let page = app.driver.guest(&report);
    for (bad, status) in [
        (page + 8, Status::INVALID),
        (EPC_BASE, Status::NOT_GUEST_MEMORY),
    ] {
        for (report, quote) in [(bad, page), (page, bad)] {
            let request = GetQuote {
                report,
                quote,
                ..GetQuote::default()
            };
            assert_eq!(app.driver.call(request).status(), status);
        }
        let request = GetTargetInfo {
            target_info: bad,
            ..GetTargetInfo::default()
        };
        assert_eq!(app.driver.call(request).status(), status);
    }
}

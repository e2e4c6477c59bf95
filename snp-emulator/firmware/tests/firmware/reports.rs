//! What a report says, and who can get one.

use p384::ecdsa::{Signature, signature::Verifier};
use snp::request::{ReportRequest, Status};
use snp_firmware::Chip;

use crate::guest::{SETUP, TCB, public};

const REQUEST: ReportRequest = ReportRequest {
    report_data: [0xDA; 64],
    vmpl: 2,
    key_select: 0,
    reserved: [0; 24],
};

#[test]
fn a_report_describes_the_launch_under_the_vcek_of_its_tcb() {
    let setup = SETUP.with(|setup| setup.author_key = Some(20));
    let report = setup.launch().report(0, &REQUEST).unwrap();
    assert_eq!((report.vmpl, report.report_data), (2, [0xDA; 64]));
    assert_eq!((report.policy, report.measurement), (0x3_0000, [2; 48]));
    assert_eq!((report.host_data, report.guest_svn), ([3; 32], 6));
    assert_eq!((report.family_id, report.image_id), ([4; 16], [5; 16]));
    assert_eq!(report.id_key(), Some(public(7).digest()));
    assert_eq!(report.author_key(), Some(public(20).digest()));
    assert_eq!(report.chip_id, setup.chip.id());
    assert_eq!(
        [
            report.current_tcb,
            report.reported_tcb,
            report.committed_tcb,
            report.launch_tcb
        ],
        [TCB; 4]
    );

    let signature = Signature::from_slice(&report.signature.pair().unwrap()).unwrap();
    let signed_by = |chip: &Chip| {
        let key = *chip.vcek().verifying_key();
        key.verify(report.signed_bytes(), &signature).is_ok()
    };
    let older = Chip {
        tcb: Default::default(),
        ..SETUP.chip
    };
    assert!(signed_by(&setup.chip) && !signed_by(&older));
    assert_eq!(older.id(), setup.chip.id());
}

#[test]
fn an_unsigned_launch_names_no_owner() {
    let mut guest = SETUP.with(|setup| setup.id_key = None).launch();
    let report = guest.report(0, &REQUEST).unwrap();
    assert_eq!((report.id_key(), report.author_key()), (None, None));
    assert_eq!((report.guest_svn, report.family_id), (0, [0; 16]));
}

#[test]
fn a_level_gets_no_report_of_a_more_privileged_one() {
    let mut guest = SETUP.launch();
    let refused = Err(Status::INVALID_PARAM);
    let named = [0, 1, 2, 3, 4].map(|vmpl| {
        let report = guest.report(2, &ReportRequest { vmpl, ..REQUEST });
        report.map(|report| report.vmpl)
    });
    assert_eq!(named, [refused, refused, Ok(2), Ok(3), refused]);
}

#[test]
fn the_chip_has_no_vlek_and_reserved_bytes_are_zero() {
    let mut guest = SETUP.launch();
    let refusals = [1, 2, 3].map(|key_select| {
        guest
            .report(
                0,
                &ReportRequest {
                    key_select,
                    ..REQUEST
                },
            )
            .err()
    });
    assert_eq!(
        refusals,
        [None, Some(Status::INVALID_KEY), Some(Status::INVALID_PARAM)]
    );
    let odd = ReportRequest {
        reserved: [1; 24],
        ..REQUEST
    };
    assert_eq!(guest.report(0, &odd), Err(Status::INVALID_PARAM));
}

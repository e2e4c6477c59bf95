//! The head and the records of a protected log.

use nestedsgx_verifier::log::{self, Head, Records};
use nestedsgx_verifier::{Requirements, Verdict, json};
use zerocopy::IntoBytes;

use super::emulator::key;
use super::logs::{COLLECTOR, LOG_NONCE, Log, attested, log_requirements};
use super::*;

fn judge_with(evidence: &log::Evidence, nonce: [u8; 64], required: &Requirements) -> Outcome {
    let (file, key) = (evidence.to_json().to_string(), key(COLLECTOR));
    (verifier().verify_log_head(
        file.as_bytes(),
        &nonce,
        key.verifying_key(),
        required,
        day(0),
    ))
    .into_result()
}

fn judge(evidence: &log::Evidence) -> Outcome {
    judge_with(evidence, LOG_NONCE, &log_requirements())
}

fn bodies(log: &Log, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Reason> {
    let records = Records::new(bytes, log.head.released, log.head.end);
    records
        .map(|record| Ok(record.map_err(|refusal| refusal.reason)?.body))
        .collect()
}

#[test]
fn a_fresh_head_is_trusted_and_described() {
    let head = Log::new().head;
    let claims = judge(&attested(head.as_bytes(), |_| {})).unwrap();
    assert_eq!(log::head(&claims), Some(head));
    let expected = serde_json::json!({
        "id": "1d".repeat(32), "records": 4, "released_records": 0, "refused_records": 0,
        "bytes": 2_097_152, "used_bytes": 95,
    });
    assert_eq!(json::verdict(&Verdict::Trusted(claims))["log"], expected);
}

#[test]
fn a_stale_or_edited_head_is_refused() {
    let mut evidence = attested(Log::new().head.as_bytes(), |_| {});
    refused(
        judge_with(&evidence, [0; 64], &log_requirements()),
        Reason::ReportDataMismatch,
    );
    evidence.manifest[112] -= 1;
    refused(judge(&evidence), Reason::ReportDataMismatch);
}

#[test]
fn only_the_fields_that_a_collector_stores_count() {
    let genuine = attested(Log::new().head.as_bytes(), |_| {}).to_json();
    for (field, other) in [("report", "outblob"), ("cert_chain", "auxblob")] {
        let (mut file, key) = (genuine.clone(), key(COLLECTOR));
        file[other] = std::mem::replace(&mut file[field], "".into());
        let file = file.to_string().into_bytes();
        let verdict = verifier().verify_log_head(
            &file,
            &LOG_NONCE,
            key.verifying_key(),
            &log_requirements(),
            day(0),
        );
        assert!(verdict.into_result().is_err(), "{field}");
    }
}

#[test]
fn the_head_must_be_the_expected_monitors_and_for_this_collector() {
    let head = Log::new().head;
    let of = |head: Head| judge(&attested(head.as_bytes(), |_| {}));
    refused(
        of(Head {
            key: [0; 97],
            ..head
        }),
        Reason::NoLog,
    );
    refused(
        of(Head {
            key: log::key(key(3).verifying_key()),
            ..head
        }),
        Reason::LogKeyMismatch,
    );
    refused(
        of(Head {
            tag: *b"NestedSGX AK v1\0",
            ..head
        }),
        Reason::Malformed,
    );
    refused(
        judge(&attested(head.as_bytes(), |it| it.report.vmpl = 2)),
        Reason::Vmpl,
    );
    refused(
        judge(&attested(head.as_bytes(), |it| {
            it.report.measurement[0] ^= 1
        })),
        Reason::MeasurementMismatch,
    );

    let evidence = attested(head.as_bytes(), |_| {});
    refused(
        judge_with(&evidence, LOG_NONCE, &Requirements::default()),
        Reason::NoExpectedMonitor,
    );
    let for_a_quote = Requirements::from_toml(super::emulator::policy().as_bytes()).unwrap();
    refused(
        judge_with(&evidence, LOG_NONCE, &for_a_quote),
        Reason::InvalidPolicy,
    );
}

#[test]
fn records_are_read_up_to_the_head_and_no_further() {
    let log = Log::new();
    let bytes = [log.records.concat(), b"left by a killed collector".into()].concat();
    assert_eq!(
        bodies(&log, &bytes).unwrap(),
        ["first", "", "third", "final"].map(str::as_bytes)
    );
}

#[test]
fn any_change_to_the_records_is_refused() {
    let log = Log::new();
    let bytes = log.records.concat();
    for index in 0..bytes.len() {
        assert_eq!(
            bodies(&log, &bytes[..index]),
            Err(Reason::LogIncomplete),
            "{index}"
        );
        let mut edited = bytes.clone();
        edited[index] ^= 1;
        assert_eq!(bodies(&log, &edited), Err(Reason::LogMismatch), "{index}");
    }
    for order in [&[0, 1, 3, 2][..], &[0, 2, 3], &[0, 1, 2, 2, 3]] {
        let mut records = Vec::from_iter(order.iter().map(|&index| log.records[index].clone()));
        assert_eq!(bodies(&log, &records.concat()), Err(Reason::LogMismatch));
        (0..)
            .zip(&mut records)
            .for_each(|(number, record)| record[0] = number);
        assert!(bodies(&log, &records.concat()).is_err(), "{order:?}");
    }
}

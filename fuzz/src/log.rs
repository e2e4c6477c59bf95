//! What a guest sends to the log's collector. Nothing may panic, and only the genuine head and records
//! may be trusted.

use std::sync::LazyLock;

use nestedsgx_verifier::log::{self, Head, Records};
use nestedsgx_verifier::{Refusal, Requirements};
use p384::ecdsa::VerifyingKey;
use zerocopy::IntoBytes;

use crate::emulator::{day, key};
use crate::logs::{COLLECTOR, LOG_NONCE, Log, attested, log_requirements};
use crate::verifier::VERIFIER;

static GENUINE: LazyLock<Log> = LazyLock::new(Log::new);
static EXPECTED: LazyLock<(VerifyingKey, Requirements)> =
    LazyLock::new(|| (*key(COLLECTOR).verifying_key(), log_requirements()));

fn judge(file: &[u8]) -> Result<Option<Head>, Refusal> {
    let verdict = VERIFIER.verify_log_head(file, &LOG_NONCE, &EXPECTED.0, &EXPECTED.1, day(0));
    Ok(log::head(&verdict.into_result()?))
}

/// The bytes are tried both as a head and as records.
pub fn run(data: &[u8]) {
    if let Ok(head) = judge(data) {
        assert_eq!(head, Some(GENUINE.head));
    }
    let is_trusted =
        Records::new(data, GENUINE.head.released, GENUINE.head.end).all(|record| record.is_ok());
    assert_eq!(is_trusted, data.starts_with(&GENUINE.records.concat()));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let file = attested(GENUINE.head.as_bytes(), |_| {})
        .to_json()
        .to_string();
    judge(file.as_bytes()).expect("the genuine head is trusted");
    vec![file.into(), GENUINE.records.concat()]
}

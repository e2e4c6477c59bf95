//! The protected log. [`Verifier::verify_log_head`](crate::Verifier::verify_log_head) judges the
//! [`Evidence`] of its head, and [`Records`] checks records against that head.
//! `docs/design/log.md` gives the reason for each check.

mod records;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use log_format::{FROM_GUEST, FROM_MONITOR, Head, Header, Key, Mark, Release};
use p384::ecdsa::VerifyingKey;
use serde::Deserialize;
use serde_json::{Value, json};
use zerocopy::FromBytes;

pub use self::records::{Record, Records};
use crate::input::object::{self, base64};
use crate::services::{self, LOG};
use crate::{Claims, Hex, Link, Nonce, Reason, Refusal, Requirements, Service, identity, input};

const FORMAT: &str = "NestedSGX log head 1";

/// What a guest says of its log's head, as one JSON object. Nothing in it has been verified.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Evidence {
    /// The monitor's SNP report on the log's service.
    #[serde(deserialize_with = "base64")]
    pub report: Vec<u8>,
    /// The manifest that the report covers, which is the [`Head`].
    #[serde(deserialize_with = "base64")]
    pub manifest: Vec<u8>,
    /// The certificates for the report as concatenated DER. There may be none.
    #[serde(default, deserialize_with = "base64")]
    pub cert_chain: Vec<u8>,
}

impl Evidence {
    /// Parses the contents of a file. Other fields in the object are ignored.
    pub fn parse(file: &[u8]) -> Result<Self, Refusal> {
        input::check_size(file)?;
        object::parse(file, "a log's head", FORMAT)
    }

    /// The JSON object.
    pub fn to_json(&self) -> Value {
        let mut fields = json!({
            "format": FORMAT,
            "report": BASE64_STANDARD.encode(&self.report),
            "manifest": BASE64_STANDARD.encode(&self.manifest),
        });
        if !self.cert_chain.is_empty() {
            fields["cert_chain"] = BASE64_STANDARD.encode(&self.cert_chain).into();
        }
        fields
    }

    /// The head, if the manifest is one.
    pub fn head(&self) -> Result<Head, Refusal> {
        head_in(&self.manifest)
            .ok_or_else(|| Refusal::malformed("the manifest is not a log's head"))
    }
}

/// A report on one service does not cover its GUID, so only the tag shows whose manifest it is.
fn head_in(manifest: &[u8]) -> Option<Head> {
    (Head::read_from_bytes(manifest).ok()).filter(|head| head.tag == log_format::TAG)
}

/// The head of the log, if the claims list the monitor's services and the log is on.
pub fn head(claims: &Claims) -> Option<Head> {
    let service = claims.services.as_ref()?.iter().find(|it| it.guid == LOG)?;
    head_in(&service.manifest).filter(Head::is_open)
}

/// The space taken by the records that no collector has released.
pub fn used_bytes(head: &Head) -> u64 {
    head.end
        .bytes
        .get()
        .saturating_sub(head.released.bytes.get())
}

/// A head as fields of JSON.
pub fn describe(head: &Head) -> Value {
    json!({
        "id": Hex(head.id).to_string(),
        "records": head.end.records.get(),
        "released_records": head.released.records.get(),
        "refused_records": head.refused.get(),
        "bytes": head.capacity.get(),
        "used_bytes": used_bytes(head),
    })
}

/// A collector's public key, as the monitor takes it.
pub fn key(key: &VerifyingKey) -> Key {
    let point = key.to_sec1_point(false);
    Key::try_from(point.as_bytes()).expect("a tag, then X and Y")
}

/// Makes a refusal at [`Link::Log`], for a collector's own checks of what it has stored.
pub fn refusal(reason: Reason, message: impl ToString) -> Refusal {
    Refusal::new(reason, Link::Log, message)
}

/// Checks all that follows the SNP report's own signature and platform.
pub(crate) fn check(
    evidence: &Evidence,
    nonce: &Nonce,
    collector: &VerifyingKey,
    required: &Requirements,
    claims: &mut Claims,
) -> Result<(), Refusal> {
    services::check(&claims.report, nonce, &evidence.manifest).map_err(|_| {
        let message =
            "the report is not for this nonce and this head, so the head is stale or edited";
        refusal(Reason::ReportDataMismatch, message)
    })?;
    identity::check_monitor(&claims.report, &required.policy.monitors)?;
    let head = evidence.head()?;
    if !head.is_open() {
        return Err(refusal(Reason::NoLog, "the guest has not started its log")
            .hint("`nestedsgx log start` does that."));
    }
    // Whoever holds another key could have released records that this collector has never seen.
    if head.key != key(collector) {
        let message = "the log was started with another collector's key";
        return Err(
            refusal(Reason::LogKeyMismatch, message).values(Hex(key(collector)), Hex(head.key))
        );
    }
    claims.monitor_name = identity::monitor_name(&claims.report, &required.monitor_names);
    claims.services = Some(vec![Service {
        guid: LOG.into(),
        manifest: evidence.manifest.clone(),
    }]);
    Ok(())
}

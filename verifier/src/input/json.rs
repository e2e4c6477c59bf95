//! The JSON in which Trustee, Azure and users of configfs-tsm keep reports and certificates.

use serde::Deserialize;
use serde_json::Value;

use super::fields::SevReport;
use super::{Layer, peel};
use crate::Refusal;

/// The keys that hold a report, or more JSON with a report in it. The first that is present counts.
const REPORT_KEYS: [&str; 6] = [
    "outblob",            // configfs-tsm
    "hcl_report",         // Trustee's evidence from an Azure vTPM
    "attestation_report", // Trustee's evidence from SNP
    "SnpReport",          // a request to Azure Attestation
    "evidence",
    "report",
];

/// The keys that hold certificates. All that are present count.
const CERTIFICATE_KEYS: [&str; 7] = [
    "auxblob",
    "cert_chain",
    "vcek",
    "vlek",
    "vcekCert", // this and the next: Azure's metadata service
    "certificateChain",
    "VcekCertChain",
];

/// The entries of a `cert_chain` that the `sev` crate has a name for. The rest are the host's own.
const CERTIFICATE_TYPES: [&str; 5] = ["ARK", "ASK", "VCEK", "VLEK", "CRL"];

/// How many keys may lead to a report or a certificate.
const MAX_DEPTH: usize = 4;

pub(super) fn parse(text: &str) -> Result<Value, Refusal> {
    serde_json::from_str(text).map_err(|error| Refusal::malformed(format!("damaged JSON: {error}")))
}

/// Takes the value of `key` out of an object, and undoes its encoding.
fn take(json: &mut Value, key: &str) -> Option<Result<Layer, Refusal>> {
    let layer = match json.get_mut(key)?.take() {
        Value::Null => return None,
        Value::String(text) => peel(text.as_bytes()),
        other => Ok(Vec::deserialize(&other).map_or(Layer::Json(other), Layer::Bytes)),
    };
    Some(layer.map_err(|refusal| Refusal::malformed(format!("{key}: {}", refusal.message))))
}

/// The bytes of the report, if there is one.
pub(super) fn report(mut json: Value) -> Result<Option<Vec<u8>>, Refusal> {
    for _ in 0..MAX_DEPTH {
        match REPORT_KEYS.iter().find_map(|key| take(&mut json, key)) {
            Some(layer) => match layer? {
                Layer::Bytes(bytes) => return Ok(Some(bytes)),
                Layer::Json(inner) => json = inner,
            },
            None => break,
        }
    }
    let has_fields = json.get("signature").is_some() && json.get("measurement").is_some();
    (has_fields.then(|| SevReport::deserialize(json)).transpose())
        .map(|fields| fields.map(SevReport::into_bytes))
        .map_err(|error| Refusal::malformed(format!("a field of the report is wrong: {error}")))
}

/// Each value that holds certificates, as PEM, DER or a table.
pub(super) fn certificates(json: Value) -> Result<Vec<Vec<u8>>, Refusal> {
    let mut found = Vec::new();
    collect(json, MAX_DEPTH, &mut found).map(|()| found)
}

fn collect(mut json: Value, depth: usize, found: &mut Vec<Vec<u8>>) -> Result<(), Refusal> {
    let Some(depth) = depth.checked_sub(1) else {
        return Ok(());
    };
    let layers: Vec<_> = match &mut json {
        Value::Array(table) => (table.iter_mut())
            .filter(|entry| CERTIFICATE_TYPES.iter().any(|it| entry["cert_type"] == *it))
            .filter_map(|entry| take(entry, "data"))
            .collect(),
        object => (CERTIFICATE_KEYS.iter())
            .filter_map(|key| take(object, key))
            .collect(),
    };
    for layer in layers {
        match layer? {
            Layer::Bytes(bytes) => found.push(bytes),
            Layer::Json(inner) => collect(inner, depth, found)?,
        }
    }
    for key in REPORT_KEYS {
        if let Some(Ok(Layer::Json(inner))) = take(&mut json, key) {
            collect(inner, depth, found)?;
        }
    }
    Ok(())
}

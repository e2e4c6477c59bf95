//! The JSON in which Trustee, Azure and users of configfs-tsm keep reports and certificates.

use serde::Deserialize;
use serde_json::Value;

use super::fields::SevReport;
use super::{Layer, binary, peel};
use crate::Refusal;

/// The keys that hold a report, or more JSON with a report in it. The first that has one counts.
const REPORT_KEYS: [&str; 9] = [
    "outblob",    // configfs-tsm
    "hcl_report", // Trustee's evidence from an Azure vTPM
    "evidence",
    "attestation_report",    // Trustee's evidence from SNP
    "verification_requests", // a request to Trustee's attestation service
    "tee-evidence",          // this and the next: a request to Trustee's key broker
    "primary_evidence",
    "SnpReport", // a request to Azure Attestation
    "report",
];

/// The keys that hold certificates. All that are present count.
const CERTIFICATE_KEYS: [&str; 8] = [
    "auxblob",
    "cert_chain",
    "vcek",
    "vlek",
    "vcekCert", // this and the next: Azure's metadata service
    "certificateChain",
    "VcekCertChain",
    "endorsements", // Azure's sidecar for confidential containers
];

/// The entries of a `cert_chain` that the `sev` crate has a name for. The rest are the host's own.
const CERTIFICATE_TYPES: [&str; 5] = ["ARK", "ASK", "VCEK", "VLEK", "CRL"];

/// How many objects and lists may lie around a report or a certificate.
const MAX_DEPTH: usize = 8;

pub(super) fn parse(text: &str) -> Result<Layer, Refusal> {
    let damaged = |error| Refusal::malformed(format!("damaged JSON: {error}"));
    layer(serde_json::from_str(text).map_err(damaged)?)
}

/// Undoes the encoding of a value. Bytes may be a string or a list of numbers.
fn layer(value: Value) -> Result<Layer, Refusal> {
    match value {
        Value::String(text) => peel(text.as_bytes()),
        other => Ok(Vec::deserialize(&other).map_or(Layer::Json(other), Layer::Bytes)),
    }
}

/// Takes the values of these keys out of an object.
fn take(json: &mut Value, keys: &[&str]) -> Vec<Result<Layer, Refusal>> {
    let take = |key: &&str| {
        let value = Some(json.get_mut(key)?.take()).filter(|value| !value.is_null())?;
        let in_key = |refusal: Refusal| Refusal::malformed(format!("{key}: {}", refusal.message));
        Some(layer(value).map_err(in_key))
    };
    keys.iter().filter_map(take).collect()
}

/// The bytes of the report. If no key has a whole one, this is what the first key has.
pub(super) fn report(json: Value) -> Result<Option<Vec<u8>>, Refusal> {
    let mut found = Vec::new();
    collect_reports(json, MAX_DEPTH, &mut found);
    let is_whole = |it: &Result<Vec<u8>, _>| it.as_ref().is_ok_and(|it| binary::open(it).is_some());
    let best = found.iter().position(is_whole).unwrap_or(0);
    found.into_iter().nth(best).transpose()
}

fn collect_reports(mut json: Value, depth: usize, found: &mut Vec<Result<Vec<u8>, Refusal>>) {
    let Some(depth) = depth.checked_sub(1) else {
        return;
    };
    let layers = match &mut json {
        // Of several requests, none is the one that the user means.
        Value::Array(list) if list.len() == 1 => vec![layer(list.remove(0))],
        object => take(object, &REPORT_KEYS),
    };
    for layer in layers {
        match layer {
            Ok(Layer::Json(inner)) => collect_reports(inner, depth, found),
            Ok(Layer::Bytes(bytes)) => found.push(Ok(bytes)),
            Err(refusal) => found.push(Err(refusal)),
        }
    }
    if json.get("signature").is_some() && json.get("measurement").is_some() {
        let wrong = |error| Refusal::malformed(format!("a field of the report is wrong: {error}"));
        let fields = SevReport::deserialize(json).map_err(wrong);
        found.push(fields.map(SevReport::into_bytes));
    }
}

/// Each value that should hold certificates, as PEM, DER or a table.
pub(super) fn certificates(json: Value) -> Vec<Result<Vec<u8>, Refusal>> {
    let mut found = Vec::new();
    collect_certificates(json, MAX_DEPTH, &mut found);
    found
}

fn collect_certificates(mut json: Value, depth: usize, found: &mut Vec<Result<Vec<u8>, Refusal>>) {
    let Some(depth) = depth.checked_sub(1) else {
        return;
    };
    let layers = match &mut json {
        Value::Array(list) => list.drain(..).map(layer).collect(),
        entry if CERTIFICATE_TYPES.iter().any(|it| entry["cert_type"] == *it) => {
            take(entry, &["data"])
        }
        object => take(object, &CERTIFICATE_KEYS),
    };
    for layer in layers {
        match layer {
            Ok(Layer::Json(inner)) => collect_certificates(inner, depth, found),
            Ok(Layer::Bytes(bytes)) => found.push(Ok(bytes)),
            Err(refusal) => found.push(Err(refusal)),
        }
    }
    for layer in take(&mut json, &REPORT_KEYS).into_iter().flatten() {
        match layer {
            Layer::Json(inner) => collect_certificates(inner, depth, found),
            Layer::Bytes(bytes) => {
                let (_, parts) = binary::open(&bytes).unwrap_or_default();
                found.extend(parts.into_iter().map(Ok));
            }
        }
    }
}

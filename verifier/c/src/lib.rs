//! `libnestedsgx_verify.so`. `include/nestedsgx_verify.h` says what each function does.

use std::ffi::{CStr, CString, c_char, c_int};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{panic, slice};

use nestedsgx_verifier::request::{Kind, Request};
use nestedsgx_verifier::{Refusal, ReportData, Verdict, json};
use serde::{Deserialize, Deserializer};

const TRUSTED: c_int = 0;
const REFUSED: c_int = 1;
const UNREADABLE: c_int = 2;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Options {
    #[serde(deserialize_with = "not_null")]
    report_data: Option<ReportData>,
    trust_roots: Option<Vec<String>>,
    certificates: Option<Vec<String>>,
    crls: Option<Vec<String>>,
    at: Option<u64>,
}

/// A nonce that the caller has forgotten to set must not leave the report data to the policy.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ReportData>, D::Error> {
    ReportData::deserialize(deserializer).map(Some)
}

fn verify(
    kind: c_int,
    evidence: Option<&[u8]>,
    policy: Option<&[u8]>,
    options: Option<&CStr>,
) -> Result<Verdict, Refusal> {
    let kind = match kind {
        1 => Kind::Quote,
        2 => Kind::Certificate,
        3 => Kind::Report,
        _ => return Err(Refusal::malformed(format!("{kind} is no kind of evidence"))),
    };
    let (evidence, policy) = (evidence.zip(policy))
        .ok_or_else(|| Refusal::malformed("a pointer is NULL, and its size is not 0"))?;
    let options: Options = serde_json::from_slice(options.unwrap_or(c"{}").to_bytes())
        .map_err(|error| Refusal::malformed(format!("the options: {error}")))?;
    let at = match options.at {
        None => SystemTime::now(),
        Some(seconds) => (UNIX_EPOCH.checked_add(Duration::from_secs(seconds)))
            .ok_or_else(|| Refusal::malformed("the options: `at` is out of range"))?,
    };
    let files = |list: Option<Vec<String>>| list.into_iter().flatten().map(Vec::from).collect();
    let mut request = Request::default();
    request.report_data = options.report_data.map(|ReportData(bytes)| bytes.into());
    request.trust_roots = files(options.trust_roots);
    request.certificates = files(options.certificates);
    request.crls = files(options.crls);
    Ok(request.verify(kind, evidence, policy, at))
}

/// # Safety
/// Unless it is null, `data` points to `size` bytes that do not change during `'a`.
unsafe fn bytes<'a>(data: *const u8, size: usize) -> Option<&'a [u8]> {
    match data.is_null() {
        true => (size == 0).then_some(&[]),
        // SAFETY: it is not null, and the caller vouches for the rest.
        false => Some(unsafe { slice::from_raw_parts(data, size) }),
    }
}

/// # Safety
/// Each pointer is null or valid: the first two for their sizes, `options` as a C string, and
/// `verdict` for one write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nestedsgx_verify(
    kind: c_int,
    evidence: *const u8,
    evidence_size: usize,
    policy: *const u8,
    policy_size: usize,
    options: *const c_char,
    verdict: *mut *mut c_char,
) -> c_int {
    // SAFETY: the caller vouches for each pointer that is not null, until this call returns.
    let (evidence, policy, options) = unsafe {
        let options = (!options.is_null()).then(|| CStr::from_ptr(options));
        (
            bytes(evidence, evidence_size),
            bytes(policy, policy_size),
            options,
        )
    };
    // A panic would otherwise abort the caller's process, on input that a peer has chosen.
    let outcome = panic::catch_unwind(|| verify(kind, evidence, policy, options))
        .unwrap_or_else(|_| Err(Refusal::malformed("the verifier has failed on this input")))
        .unwrap_or_else(Verdict::from);
    if !verdict.is_null() {
        let text = CString::new(json::verdict(&outcome).to_string()).expect("JSON escapes NUL");
        // SAFETY: it is not null, so the caller vouches for one write.
        unsafe { verdict.write(text.into_raw()) };
    }
    match outcome {
        Verdict::Trusted(_) => TRUSTED,
        Verdict::Refused { refusal, .. } if refusal.reason.is_unreadable() => UNREADABLE,
        Verdict::Refused { .. } => REFUSED,
    }
}

/// # Safety
/// `verdict` is null, or came from [`nestedsgx_verify`] and has been neither changed nor freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nestedsgx_verdict_free(verdict: *mut c_char) {
    if !verdict.is_null() {
        // SAFETY: the caller vouches that `CString::into_raw` made it.
        drop(unsafe { CString::from_raw(verdict) });
    }
}

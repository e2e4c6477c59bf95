//! The module `nestedsgx._native`: one call into the verifier. The Python beside it is the interface.

use std::time::{Duration, UNIX_EPOCH};

use nestedsgx_verifier::json;
use nestedsgx_verifier::request::{Kind, Request};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;

/// Returns the verdict as JSON. `files` are the roots to trust, other certificates, and CRLs.
#[pyfunction]
fn verify(
    python: Python<'_>,
    is_certificate: bool,
    evidence: Vec<u8>,
    policy: &str,
    report_data: Option<Vec<u8>>,
    files: [Vec<Vec<u8>>; 3],
    at: u64,
) -> PyResult<String> {
    let at = UNIX_EPOCH.checked_add(Duration::from_secs(at));
    let at = at.ok_or_else(|| PyOverflowError::new_err("`at` is out of range"))?;
    let kind = match is_certificate {
        true => Kind::Certificate,
        false => Kind::Quote,
    };
    let mut request = Request::default();
    request.report_data = report_data;
    [request.trust_roots, request.certificates, request.crls] = files;
    let verdict = python.detach(|| request.verify(kind, &evidence, policy.as_bytes(), at));
    Ok(json::verdict(&verdict).to_string())
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(verify, module)?)
}

//! The binary containers of reports and certificates.

use nestedsgx_abi::quote::{self, Quote};
use snp::certs;
use snp::report::Report;
use x509_cert::der::{Reader, SliceReader};

use super::{der_objects, protobuf};
use crate::Refusal;

/// Azure's paravisor puts a header of 32 bytes before the report, and claims after it.
pub(super) const HCL_MAGIC: &[u8] = b"HCLA";
const HCL_HEADER_SIZE: usize = 32;

/// The table's entry for a revocation list, by the `sev` crate's `CertType`.
const CRL: certs::Guid = 0x92f81bc3_5811_4d3d_97ff_d19f88dc67ea_u128.to_be_bytes();

/// The tag of a SEQUENCE, with which every certificate, CRL and key starts.
pub(super) const DER_START: u8 = 0x30;

/// Whether the first field is a small number, as a report's version is. No other form starts so.
pub(super) fn starts_like_a_report(bytes: &[u8]) -> bool {
    matches!(bytes, [1..=255, 0, 0, 0, ..])
}

/// The report and the certificates in a container, or `None` if `bytes` is no known container.
pub(super) fn open(bytes: &[u8]) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    if bytes.starts_with(HCL_MAGIC) {
        let report = bytes.get(HCL_HEADER_SIZE..)?.get(..Report::SIZE)?;
        Some((report.into(), Vec::new()))
    } else if bytes.starts_with(&quote::MAGIC) {
        let (quote, certificates) = Quote::parse(bytes).ok()?;
        Some((quote.snp_report.into(), vec![certificates.into()]))
    } else if starts_like_a_report(bytes) {
        // In an extended report, the host's table follows.
        let (report, table) = bytes.split_at_checked(Report::SIZE)?;
        let is_whole = table.is_empty() || certs::entries(table).is_some();
        is_whole.then(|| (report.into(), vec![table.into()]))
    } else {
        protobuf::read(bytes)
    }
}

/// The DER objects in a certificate table, in PEM or in DER, or `None` if `bytes` is none of these.
pub(super) fn objects(bytes: &[u8]) -> Result<Option<Vec<Vec<u8>>>, Refusal> {
    let is_known = |guid: &[u8]| {
        [certs::ARK, certs::ASK, certs::VCEK, certs::VLEK, CRL]
            .iter()
            .any(|known| known == guid)
    };
    // A host that has no certificates leaves the table empty, or fills it with zeros.
    if bytes.iter().all(|&byte| byte == 0) {
        return Ok(Some(Vec::new()));
    }
    let Some(entries) = certs::entries(bytes) else {
        if bytes.get(..size_of::<certs::Guid>()).is_some_and(is_known) {
            return Err(Refusal::malformed("the certificate table is cut short"));
        }
        return (super::is_pem_or_der(bytes).then(|| der_objects(bytes))).transpose();
    };
    // A host may add entries with other GUIDs anywhere in the table. Those are skipped.
    let known = entries.filter(|(guid, _)| is_known(guid));
    let contents: Vec<_> = known.map(|(_, contents)| contents).collect();
    // Many entries could point at the same bytes, and make a small file very slow to parse.
    if contents.iter().map(|it| it.len()).sum::<usize>() > bytes.len() {
        return Err(Refusal::malformed(
            "the entries of the certificate table overlap",
        ));
    }
    let objects: Result<Vec<_>, _> = contents.into_iter().map(der_objects).collect();
    Ok(Some(objects?.concat()))
}

pub(super) fn split_der(bytes: &[u8]) -> Result<Vec<&[u8]>, Refusal> {
    let damaged = |error| Refusal::malformed(format!("neither PEM nor whole DER: {error}"));
    let mut reader = SliceReader::new(bytes).map_err(damaged)?;
    let mut objects = Vec::new();
    while !reader.is_finished() {
        objects.push(reader.tlv_bytes().map_err(damaged)?);
    }
    Ok(objects)
}

//! Quotes: evidence that this enclave, on this platform, chose 64 bytes of report data.
//!
//! Fortanix's runner gives an enclave sockets but no devices, so it asks `nestedsgx-quote serve`,
//! which `nestedsgx cargo-runner` starts by itself. The enclave need not trust that service, which
//! can at worst spoil the quote.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use sgx_isa::Targetinfo;

use crate::{Error, Result, leaves};

const SERVICE: &str = "127.0.0.1:7340";
const MAX_QUOTE_SIZE: u64 = 8191;

/// A quote whose report data is `nonce` and then zeros. It is safe to let a client choose the nonce:
/// 16 bytes cannot imitate the digests by which [`tls`](crate::tls) and
/// [`provision`](crate::provision) vouch for keys.
pub fn with_nonce(nonce: &[u8; 16]) -> Result<Vec<u8>> {
    let mut report_data = [0; 64];
    report_data[..nonce.len()].copy_from_slice(nonce);
    with_report_data(&report_data)
}

/// A quote with any report data.
///
/// Never let a client or the guest choose these bytes in an enclave that also serves attested TLS.
/// They would choose the digest of a key of their own, and could then pose as the enclave.
pub fn with_report_data(report_data: &[u8; 64]) -> Result<Vec<u8>> {
    let failure = |problem: String| Error::Service {
        name: "quoting",
        problem,
    };
    let broken = |error: io::Error| failure(error.to_string());
    if cfg!(not(target_env = "sgx")) {
        return Err(Error::NotInEnclave);
    }
    let mut service = TcpStream::connect(SERVICE).map_err(|error| {
        failure(format!(
            "{error}; run the enclave under `nestedsgx-quote serve`"
        ))
    })?;

    let mut monitor = [0; Targetinfo::UNPADDED_SIZE];
    service.read_exact(&mut monitor).map_err(broken)?;
    let monitor = Targetinfo::try_copy_from(&monitor).expect("the length is right");
    let report = leaves::ereport(&monitor, report_data)?;
    service.write_all(report.as_ref()).map_err(broken)?;

    let mut quote = Vec::new();
    (service.take(MAX_QUOTE_SIZE).read_to_end(&mut quote)).map_err(broken)?;
    match quote.is_empty() {
        true => Err(failure("it gave no quote, and has printed why".into())),
        false => Ok(quote),
    }
}

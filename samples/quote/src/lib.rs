//! How an enclave gets a quote. Fortanix's runner gives it sockets but no devices, so it asks
//! `nestedsgx-quote serve`. It need not trust that service, which can at worst spoil the quote.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use sgx_isa::{Report, Targetinfo};

const SERVICE: &str = "127.0.0.1:7340";
const MAX_QUOTE_SIZE: u64 = 8191;

/// Evidence that this enclave, on this platform, chose `report_data`.
pub fn get_quote(report_data: &[u8; 64]) -> Result<Vec<u8>> {
    let mut service = TcpStream::connect(SERVICE)
        .context("no quoting service: run the enclave under `nestedsgx-quote serve`")?;

    let mut monitor = [0; Targetinfo::UNPADDED_SIZE];
    service.read_exact(&mut monitor)?;
    let monitor = Targetinfo::try_copy_from(&monitor).expect("the length is right");
    service.write_all(Report::for_target(&monitor, report_data).as_ref())?;

    let mut quote = Vec::new();
    service.take(MAX_QUOTE_SIZE).read_to_end(&mut quote)?;
    ensure!(!quote.is_empty(), "the quoting service gave no quote");
    Ok(quote)
}

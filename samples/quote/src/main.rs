//! Writes a quote over a nonce to the standard output. `make demo` runs it and verifies the quote.
//!
//! Whoever starts this enclave chooses its report data, so the quote shows only that it ran. An
//! enclave with something to vouch for puts a digest of that there, as `attested-tls` does.

use std::env;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use nestedsgx_enclave::quote;

fn main() -> Result<()> {
    let nonce = env::args().nth(1).context("usage: quote NONCE >QUOTE")?;
    let nonce = hex::decode(nonce).context("the nonce is not hex")?;
    ensure!(nonce.len() <= 64, "the nonce has more than 64 bytes");

    let mut report_data = [0; 64];
    report_data[..nonce.len()].copy_from_slice(&nonce);
    io::stdout().write_all(&quote::with_report_data(&report_data)?)?;
    Ok(io::stdout().flush()?)
}

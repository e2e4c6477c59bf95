//! What the commands that read evidence share: files, options and output.

pub mod cache;
pub mod describe;
mod monitor;
mod options;
mod supply;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use nestedsgx_abi::quote;
use nestedsgx_verifier::{AttestedKey, Hex, Nonce, Refusal, input};
use snp::report::Report;

pub use self::monitor::{ExpectedMonitor, at_least_one};
pub use self::options::{Options, Trust};

/// The exit status for evidence that was read and refused.
pub const REFUSED: u8 = 1;
/// The exit status for input that cannot be read.
pub const UNREADABLE: u8 = 2;

/// Reads a file, or standard input for `-`. It stops one byte after the limit,
/// so that an endless file ends and an oversized one still shows as such.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(limit as u64 + 1).read_to_end(&mut bytes);
    let result = match path == Path::new("-") {
        true => read(&mut io::stdin()),
        false => File::open(path).and_then(|mut file| read(&mut file)),
    };
    result.with_context(|| format!("cannot read {path:?}"))?;
    Ok(bytes)
}

/// Reads and parses a file. A refusal names it.
pub fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Refusal>) -> Result<T, Refusal> {
    let file = read(path, input::MAX_SIZE).map_err(|error| unreadable(&error))?;
    parse(&file).map_err(|refusal| in_file(path, refusal))
}

/// A whole nonce in hex is never taken for the name of a file.
pub fn read_nonce(argument: &Path) -> Result<Nonce, Refusal> {
    match argument.to_string_lossy().parse() {
        Ok(Hex(nonce)) => Ok(nonce),
        Err(_) if argument == Path::new("-") || argument.exists() => load(argument, input::nonce),
        Err(error) => Err(Refusal::malformed(format!(
            "--nonce takes 128 hex digits or a file, and {argument:?} is neither ({error})"
        ))),
    }
}

/// Makes a refusal name the file that it is about.
pub fn in_file(path: &Path, refusal: Refusal) -> Refusal {
    Refusal {
        message: format!("{path:?}: {}", refusal.message),
        ..refusal
    }
}

/// The quote in a file, which may be the certificate of an attested TLS server.
pub fn quote_in(file: &[u8]) -> Result<Vec<u8>, Refusal> {
    Ok(AttestedKey::detect(file)?.map_or_else(|| file.into(), |key| key.quote))
}

/// The SNP report in any kind of evidence.
pub fn report_in(file: &[u8]) -> Result<Report, Refusal> {
    let file = quote_in(file)?;
    match input::evidence(&file)?.starts_with(&quote::MAGIC) {
        true => Ok(zerocopy::transmute!(input::quote(&file)?.0.snp_report)),
        false => input::report(&file),
    }
}

fn unreadable(error: &anyhow::Error) -> Refusal {
    Refusal::malformed(format!("{error:#}"))
}

pub fn print(text: &str) -> Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .context("cannot write to standard output")
}

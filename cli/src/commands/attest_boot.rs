//! `nestedsgx attest-boot`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::{boot, evidence};

pub const FAILURE: u8 = 1;

/// In a guest with a TPM, print the evidence of its boot for `verify-boot`
#[derive(clap::Args)]
pub struct Args {
    /// The relying party's nonce: 64 bytes, in hex or in a file; - for standard input
    #[arg(long, value_name = "HEX|FILE")]
    nonce: PathBuf,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let nonce = evidence::read_nonce(&args.nonce)?;
    evidence::print(&boot::gather(&nonce)?.to_json())?;
    Ok(ExitCode::SUCCESS)
}

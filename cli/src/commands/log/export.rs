//! `nestedsgx log export`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;

use crate::log::{Device, export};

/// In the guest, answer `log collect` on the standard streams. That command runs this one
#[derive(clap::Args)]
pub struct Args {}

pub fn execute(Args {}: &Args) -> Result<ExitCode> {
    export::serve(&Device::started()?, io::stdin().lock(), io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}

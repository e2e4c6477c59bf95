//! `nestedsgx measure`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::image::Image;
use crate::{Installation, evidence};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Print the launch measurement that an image's reports will show
#[derive(clap::Args)]
pub struct Args {
    /// An IGVM file [default: the installed image]
    image: Option<PathBuf>,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let path = args
        .image
        .map_or_else(|| Installation::of_this_command()?.image(), Ok)?;
    evidence::print(&format!(
        "{}\n",
        hex::encode(Image::open(&path)?.measurement())
    ))?;
    Ok(ExitCode::SUCCESS)
}

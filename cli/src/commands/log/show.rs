//! `nestedsgx log show`.

use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use nestedsgx_verifier::Refusal;
use nestedsgx_verifier::log::Records;

use crate::deadline::during;
use crate::evidence::REFUSED;
use crate::log::listing::Listing;
use crate::log::{Device, Part, Store};
use crate::report::report;

/// Print records, one to a line, with control characters escaped
///
/// It prints nothing of a folder whose records do not match their heads. Only `log verify` checks the
/// heads themselves.
#[derive(clap::Args)]
pub struct Args {
    /// The folder that `log collect` has filled. In the guest, leave it out to see the records that are
    /// not released yet
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let mut listing = Listing {
        out: BufWriter::new(io::stdout().lock()),
        as_json: args.json,
    };
    let outcome = match &args.folder {
        Some(folder) => show_stored(folder, &mut listing),
        None => show_own(&mut listing),
    };
    let Err(error) = outcome else {
        return Ok(ExitCode::SUCCESS);
    };
    match (
        error.downcast_ref::<io::Error>(),
        error.downcast_ref::<Refusal>(),
    ) {
        (Some(error), _) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        (_, Some(refusal)) if !refusal.reason.is_unreadable() => {
            report(format_args!("refused: {refusal}"));
            Ok(REFUSED.into())
        }
        _ => Err(error),
    }
}

fn show_stored(folder: &Path, listing: &mut Listing<impl Write>) -> Result<()> {
    let parts = Store::read(folder)?;
    during("checking the records", || {
        parts.iter().try_for_each(Part::check_records)
    })?;
    (parts.iter()).try_for_each(|part| listing.print(&part.head, part.records()?))
}

fn show_own(listing: &mut Listing<impl Write>) -> Result<()> {
    let device = Device::started().context("no folder is named")?;
    let head = device.head()?;
    let bytes = BufReader::new(device.bytes_from(head.released.bytes.get()));
    listing.print(&head, Records::new(bytes, head.released, head.end))
}

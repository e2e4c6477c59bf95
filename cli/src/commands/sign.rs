//! `nestedsgx sign`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use nestedsgx_verifier::FamilyId;

use crate::evidence::{self, describe};
use crate::image::{self, Identity, Image};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Sign an image with the owner's ID key, so that sealed data outlives monitor upgrades
///
/// Whoever holds the key can read all data sealed under it. Keep it off the hosts.
#[derive(clap::Args)]
pub struct Args {
    /// The IGVM file. An ID block that it already has is replaced
    image: PathBuf,
    /// The private P-384 key, PEM or DER
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The image's security version. It opens data sealed at this or a lower one
    #[arg(long, value_name = "N")]
    svn: u32,
    /// Images of one key and family share sealed data: a name of up to 16 characters, or 32 hex digits
    #[arg(long, value_name = "NAME|HEX", default_value_t = FamilyId::DEFAULT)]
    family_id: FamilyId,
    /// Write the signed image here, and leave IMAGE as it is
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let output = args.output.as_ref().unwrap_or(&args.image);
    ensure!(
        output != Path::new("-"),
        "name a file for the signed image with --output"
    );
    let key = image::read_id_key(&args.key)?;
    let identity = Identity {
        family_id: args.family_id,
        guest_svn: args.svn,
    };
    let signed = Image::open(&args.image)?.sign(&key, identity)?;
    let description = super::inspect::image(&Image::parse(&signed)?);
    image::write_atomically(output, &signed)?;
    evidence::print(&describe::table(&description, ""))?;
    Ok(ExitCode::SUCCESS)
}

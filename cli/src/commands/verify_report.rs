//! `nestedsgx verify-report`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{Refusal, Verdict, input};

use crate::evidence::{self, Options};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Check that an SNP report is genuine, from VMPL0, with no debugging and no migration agent
///
/// It does not judge which software made the report. The exit status is 0 for trusted, 1 for
/// refused and 2 for input that cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// The report: raw, hex, base64, or as snpguest, go-sev-guest, Trustee or Azure save it; - for standard input
    report: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Expect a report from this level instead
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..4))]
    vmpl: u32,
    /// Expect a report of the SVSM attestation protocol for this nonce: 64 bytes, in hex or in a file
    #[arg(
        long,
        value_name = "HEX|FILE",
        requires = "manifest",
        conflicts_with = "vmpl"
    )]
    nonce: Option<PathBuf>,
    /// The manifest that came with that report, as raw bytes: Linux's manifestblob
    #[arg(long, value_name = "FILE", requires = "nonce", conflicts_with = "vmpl")]
    manifest: Option<PathBuf>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    args.options.conclude(verify(args))
}

fn verify(args: &Args) -> Result<Verdict, Refusal> {
    let required = args.options.requirements()?;
    required.check_is_for_reports()?;
    let (Some(nonce), Some(manifest)) = (&args.nonce, &args.manifest) else {
        return args.options.verify(&args.report, |verifier, report, at| {
            verifier.verify_report_with(report, args.vmpl, &required, at)
        });
    };
    let inputs = [&args.report, nonce, manifest];
    if inputs
        .iter()
        .filter(|path| **path == Path::new("-"))
        .count()
        > 1
    {
        let message = "only one of the report, the nonce and the manifest can be standard input";
        return Err(Refusal::malformed(message));
    }
    let nonce = evidence::read_nonce(nonce)?;
    let manifest = evidence::load(manifest, input::manifest)?;
    args.options.verify(&args.report, |verifier, report, at| {
        verifier.verify_service_report_with(report, &nonce, &manifest, &required, at)
    })
}

//! `nestedsgx verify-report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{Reason, Refusal, Verdict};

use crate::evidence::{self, Options};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Check that an SNP report is genuine, from VMPL0, with no debugging and no migration agent
///
/// It does not judge which software made the report. The exit status is 0 for trusted, 1 for
/// refused and 2 for input that cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// The report: raw, hex, base64, or in Azure's wrapper; - for standard input
    report: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Expect a report from this level instead
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..4))]
    vmpl: u32,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    args.options.conclude(verify(args))
}

fn verify(args: &Args) -> Result<Verdict, Refusal> {
    let policy = args.options.policy()?;
    if !policy.monitors.is_empty() || !policy.enclaves.is_empty() || policy.report_data.is_some() {
        let message =
            "verify-report checks only a policy's [platform]; remove the rest, or use verify";
        return Err(Refusal {
            reason: Reason::InvalidPolicy,
            ..Refusal::malformed(message)
        });
    }
    args.options.verify(&args.report, |verifier, report, at| {
        verifier.verify_report(report, args.vmpl, &policy.platform, at)
    })
}

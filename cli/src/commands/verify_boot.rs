//! `nestedsgx verify-boot`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{Refusal, Verdict};

use crate::evidence::{self, ExpectedMonitor, Options};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Give one verdict on a guest's boot, from AMD's root down to its kernel, initrd and command line
///
/// It needs the policy that `measure --tpm` prints. The exit status is 0 for trusted, 1 for refused
/// and 2 for input that cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// What `attest-boot` has printed in the guest; - for standard input
    evidence: PathBuf,
    /// The nonce that `attest-boot` was given: 64 bytes, in hex or in a file
    #[arg(long, value_name = "HEX|FILE")]
    nonce: PathBuf,
    /// Demand that the kernel is locked, as `locked = true` does in the policy
    #[arg(long)]
    locked: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "Expected monitor")]
    monitor: ExpectedMonitor,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    args.options.conclude(verify(args))
}

fn verify(args: &Args) -> Result<Verdict, Refusal> {
    if [&args.evidence, &args.nonce] == [Path::new("-"); 2] {
        return Err(Refusal::malformed(
            "only one of the evidence and the nonce can be standard input",
        ));
    }
    let mut required = args.options.requirements()?;
    required.check_is_for_boots()?;
    args.monitor.apply(&mut required.policy)?;
    for rule in &mut required.boots {
        rule.locked |= args.locked;
    }
    let nonce = evidence::read_nonce(&args.nonce)?;
    args.options.verify(&args.evidence, |verifier, file, at| {
        verifier.verify_boot(file, &nonce, &required, at)
    })
}

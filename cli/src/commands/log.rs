//! `nestedsgx log`.

mod collect;
mod export;
mod show;
mod start;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{Nonce, Refusal, Requirements, Verdict, Verifier};
use p384::ecdsa::VerifyingKey;

use crate::evidence::{self, ExpectedMonitor, Options};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Keep a log of a guest that its root cannot rewrite, and collect it from outside
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Start(start::Args),
    Collect(collect::Args),
    Verify(verify::Args),
    Show(show::Args),
    Export(export::Args),
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    match &args.command {
        Command::Start(args) => start::execute(args),
        Command::Collect(args) => collect::execute(args),
        Command::Verify(args) => verify::execute(args),
        Command::Show(args) => show::execute(args),
        Command::Export(args) => export::execute(args),
    }
}

/// The options that say which heads to trust.
#[derive(clap::Args)]
struct Expected {
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "Expected monitor")]
    monitor: ExpectedMonitor,
}

impl Expected {
    fn requirements(&self) -> Result<Requirements, Refusal> {
        let mut required = self.options.requirements()?;
        required.check_is_for_logs()?;
        self.monitor.apply(&mut required.policy)?;
        Ok(required)
    }

    /// The verdict on the evidence of a head. The certificates are read anew, so that a collector
    /// that runs for long finds a newer revocation list.
    fn judge(
        &self,
        required: &Requirements,
        key: &VerifyingKey,
        file: &[u8],
        nonce: &Nonce,
    ) -> Result<Verdict, Refusal> {
        let (report, at) = (evidence::report_in(file).ok(), self.options.trust.time());
        let verify = |verifier: &Verifier| verifier.verify_log_head(file, nonce, key, required, at);
        Ok(self.options.supply()?.judge(report.as_ref(), verify))
    }
}

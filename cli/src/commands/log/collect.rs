//! `nestedsgx log collect`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use nestedsgx_verifier::{Refusal, Verdict, json};

use super::Expected;
use crate::deadline::{Deadline, during};
use crate::evidence::{describe, print};
use crate::log::collector::{Collector, Round};
use crate::log::export::Exporter;
use crate::log::{Store, keys};
use crate::seconds;

/// Outside the guest, fetch its records, verify and store them, and then release their space
///
/// It can be killed at any time, and the next run neither loses nor repeats a record. The exit status
/// is 0 once the records are stored, 1 if they are refused, 2 for any other failure and 124 after a
/// timeout.
#[derive(clap::Args)]
pub struct Args {
    /// The folder for this guest's records
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The collector's private P-384 key, in PEM or DER
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Stay connected, and fetch again after each pause of this length
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse)]
    every: Option<Duration>,
    /// Give up if connecting, or one fetch, takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse, default_value = "300")]
    timeout: Duration,
    /// Go on even if records have been released that this folder lacks
    #[arg(long)]
    allow_gap: bool,
    /// What runs a program as the guest's root, such as `ssh root@HOST` or `nestedsgx exec NAME --root`.
    /// The words `nestedsgx log export` are added to it
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    expected: Expected,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    match collect(args).map_err(anyhow::Error::downcast::<Refusal>) {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(Ok(refusal)) => args.expected.options.conclude(Err(refusal)),
        Err(Err(error)) => Err(error),
    }
}

fn collect(args: &Args) -> Result<()> {
    let (required, key) = (args.expected.requirements()?, keys::private(&args.key)?);
    let public = *key.verifying_key();
    let mut collector = Collector {
        store: Store::lock(&args.folder)?,
        exporter: in_time(args, "reaching the guest", || {
            Exporter::start(&args.command)
        })?,
        allow_gap: args.allow_gap,
        key,
    };
    let mut fetch = || {
        let judge =
            |file: &[u8], nonce: &_| Ok(args.expected.judge(&required, &public, file, nonce)?);
        in_time(args, "fetching records", || collector.round(judge))
    };

    tell(args, fetch()?, true)?;
    while let Some(pause) = args.every {
        thread::sleep(pause);
        tell(args, fetch()?, false)?;
    }
    Ok(())
}

fn in_time<T>(args: &Args, doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _deadline = Deadline::after(Some(args.timeout));
    during(doing, work)
}

fn tell(args: &Args, round: Round, is_first: bool) -> Result<()> {
    let Round {
        claims,
        part,
        stored,
        refused,
        is_other_boot,
    } = round;
    let verdict = Verdict::Trusted(claims);
    if args.expected.options.json {
        let own = serde_json::json!({
            "part": part.number,
            "stored_records": stored,
            "newly_refused_records": refused,
            "other_boot": is_other_boot,
        });
        return print(&format!("{}\n", json::merge(json::verdict(&verdict), own)));
    }
    if is_first {
        print(&describe::summary(&verdict))?;
    }
    match is_first || stored != 0 {
        true => print(&format!("stored {stored} records in {:?}\n", part.folder)),
        false => Ok(()),
    }
}

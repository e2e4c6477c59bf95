//! `nestedsgx-quote`: the client library as a command and as a service.

mod peer;
mod quotes;
mod service;
mod store;

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{CommandFactory, Parser};
use nestedsgx_client::{Device, Report};

/// The exit status of a failure, which `serve` must not share with its program's usual ones.
const FAILURE: u8 = 125;

/// Inside the guest, get quotes for enclaves
///
/// Quotes carry the certificates of the folder that NESTEDSGX_CERTS names, by default
/// /run/nestedsgx/certs. A failure has exit status 125 and writes no file.
#[derive(Parser)]
#[command(name = "nestedsgx-quote", version)]
enum Command {
    Serve(service::Args),
    /// Write the TARGETINFO at which an enclave aims a report to have it quoted
    TargetInfo {
        /// Where to write it
        output: PathBuf,
    },
    /// Turn such a report into a quote
    Get {
        /// The 432 bytes that EREPORT made
        report: PathBuf,
        /// Where to write the quote
        output: PathBuf,
    },
    /// Make later quotes show the firmware that runs now (as root)
    Refresh,
}

/// The command line, from which the man pages and completions are made.
pub fn definition() -> clap::Command {
    Command::command()
}

/// Does what the process's arguments ask for.
pub fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        complain(&error);
        FAILURE.into()
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    let device = Device::open()
        .with_context(|| format!("this works only in the guest, which has {}", Device::PATH))?;
    match command {
        Command::Serve(args) => return service::execute(device, &args),
        Command::TargetInfo { output } => write(&output, &device.target_info()?)?,
        Command::Get { report, output } => {
            let report = read(&report).with_context(|| format!("cannot read {report:?}"))?;
            write(&output, &device.quote(&report).map_err(explain)?)?;
        }
        Command::Refresh => device.refresh().map_err(explain)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn explain(error: io::Error) -> anyhow::Error {
    anyhow!(nestedsgx_client::explain(error))
}

/// Unlike `eprintln!`, this survives a closed standard error.
fn complain(error: &anyhow::Error) {
    let _ = io::stderr().write_all(format!("nestedsgx-quote: {error:#}\n").as_bytes());
}

fn read(path: &Path) -> Result<Report> {
    const SIZE: usize = size_of::<Report>();
    let mut bytes = Vec::new();
    File::open(path)?
        .take(SIZE as u64 + 1)
        .read_to_end(&mut bytes)?;
    Report::try_from(bytes).map_err(|_| anyhow!("a report has exactly {SIZE} bytes"))
}

/// Writes all of a file, or leaves it as it was.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        // Replace what a link points at, not the link.
        let path = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
        ensure!(path.is_file() || !path.exists(), "not a regular file");
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().context("not a file")?)?;
        file.write_all(bytes)?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {path:?}"))
}

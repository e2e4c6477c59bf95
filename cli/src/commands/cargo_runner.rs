//! `nestedsgx cargo-runner`.

mod keep;

use std::env;
use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches};

use super::run;
use crate::deadline::Deadline;
use crate::enclave::{Scratch, Settings, Source, Tools, tools};
use crate::report::report;
use crate::{seconds, session, state};

pub const FAILURE: u8 = run::FAILURE;

/// The ID of `run`'s program and arguments, which here are the enclave and its arguments.
const COMMAND: &str = "command";

/// Convert, sign and run an enclave, as Cargo's runner for x86_64-fortanix-unknown-sgx
///
/// With these lines in .cargo/config.toml, `cargo run` and `cargo test` run in the confidential VM:
///
///   [target.x86_64-fortanix-unknown-sgx]
///   runner = "nestedsgx cargo-runner --keep"
///
/// The enclave can get quotes. Its sizes come from [package.metadata.fortanix-sgx] in its Cargo.toml,
/// and the folders for its chip and its files from [package.metadata.nestedsgx]. The other
/// options and the exit status are those of `nestedsgx run`.
#[derive(clap::Args)]
#[group(skip)]
#[command(verbatim_doc_comment, mut_arg(COMMAND, |argument| argument
    .value_name("ENCLAVE")
    .help("The enclave's ELF file and its arguments, which Cargo supplies")))]
pub struct Args {
    /// Sign with this key: RSA-3072 with exponent 3, in PEM [default: a development key in the cache]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Keep the VM up, and use it again for each run with the same options
    #[arg(long, conflicts_with_all = ["kernel", "disk", "print_command"])]
    keep: bool,
    /// Stop that VM when no program has run in it for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse)]
    #[arg(default_value = "300", requires = "keep")]
    idle: Duration,
    #[command(flatten)]
    run: run::Args,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let deadline = Deadline::after(args.run.options.timeout);
    let words: Vec<_> = env::args_os().skip(1).collect();
    let (options, command) = split(&words)?;
    let (elf, arguments) = command.split_first().context("name an enclave to run")?;

    let package = env::var_os("CARGO_MANIFEST_DIR").context(
        "CARGO_MANIFEST_DIR is not set; Cargo runs this command, and names the enclave's package in it",
    )?;
    let settings = Settings::read(&Path::new(&package).join("Cargo.toml"))?;
    settings.warnings().for_each(report);
    let tools = Tools::find(&settings)?;
    let (threads, cpus) = (settings.threads(), args.run.options.cpus());
    if let Some(loader) = tools.foreign_loader().filter(|_| threads > cpus.into()) {
        report(format_args!(
            "warning: the enclave has {threads} threads, but {loader:?} may run only {cpus} at \
             once, one for each vCPU; raise --cpus, or lower `threads` in Cargo.toml"
        ));
    }

    let scratch = Scratch::new()?;
    let sgxs = scratch.path().join("enclave.sgxs");
    tools::convert(Path::new(elf), &settings, &sgxs)?;
    let key = (args.key.clone()).map_or_else(|| state::signing_key(scratch.path()), Ok)?;
    tools.sign(&sgxs, &settings, &key)?;

    // The guest's own /dev/shm hides the host's, but for the folders that are writable.
    let mut words = options.to_vec();
    if scratch.path().canonicalize()?.starts_with("/dev") {
        words.extend(["--write".into(), scratch.path().into()]);
    }
    let folders = &settings.folders;
    if let Some(state) = (folders.state.as_ref()).filter(|_| args.run.options.host.lacks_state()) {
        words.extend(["--state".into(), state.into()]);
    }
    if let Some(store) = &folders.store {
        (DirBuilder::new().recursive(true).mode(0o700).create(store))
            .with_context(|| format!("cannot create the store {store:?}"))?;
        words.extend(["--write".into(), store.into()]);
    }
    // A missing runner is named now, and not by the services after the boot.
    let command = tools.run_command(&sgxs, arguments);
    session::program(&command, Default::default())?;
    words.push("--".into());
    words.extend(tools.services(folders.store.as_deref())?);
    words.extend(command);
    let matches = parse(&words)?;
    let mut run = Args::from_arg_matches(&matches)?.run;
    run.options.source = Some(Source::new(Path::new(elf), &settings));
    match args.keep {
        true => keep::execute(&matches, &run.options, args.idle, run.command, &deadline),
        false => run::execute_by(&run, &deadline),
    }
}

fn parse(words: &[OsString]) -> Result<ArgMatches> {
    let parser = <Args as clap::Args>::augment_args(clap::Command::new("cargo-runner"));
    Ok(parser.try_get_matches_from(words)?)
}

/// Splits this subcommand's words into its name and options, and the enclave and its arguments.
fn split(words: &[OsString]) -> Result<(&[OsString], &[OsString])> {
    let count = parse(words)?.get_raw(COMMAND).map_or(0, Iterator::count);
    let (options, command) = words.split_at(words.len() - count);
    let without_separator = options.strip_suffix(&["--".into()]);
    Ok((without_separator.unwrap_or(options), command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_follows_the_enclave_is_its_own() {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        for options in ["cargo-runner", "cargo-runner --cpus 1 --key=k --root"] {
            for command in ["elf", "elf --cpus 4 --help", "elf -- a  --", "elf elf"] {
                for separator in [" ", " -- "] {
                    let all = words(&[options, separator, command].concat());
                    let expected = (&words(options)[..], &words(command)[..]);
                    assert_eq!(split(&all).unwrap(), expected, "{all:?}");
                }
            }
        }
    }
}

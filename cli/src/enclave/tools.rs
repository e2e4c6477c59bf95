//! Fortanix's stock tools, which convert, sign and load an enclave.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::{Settings, sigstruct};
use crate::{child, search};

/// x87, SSE and AVX, as in CPUID. Fortanix's own runner also gives an enclave what the machine has.
const XFRM: &str = "--xfrm=7/0";

const STOCK_RUNNER: &str = "ftxsgx-runner";

/// Where the tools are that sign and run an enclave.
pub struct Tools {
    signer: PathBuf,
    runner: PathBuf,
}

impl Tools {
    /// Looks beside this command, and then in `PATH`. A package's own runner is taken as it is named.
    pub fn find(settings: &Settings) -> Result<Self> {
        let stock_runner = || find(STOCK_RUNNER, "fortanix-sgx-tools");
        converter()?;
        Ok(Self {
            signer: find("sgxs-sign", "sgxs-tools")?,
            runner: settings.runner.clone().map_or_else(stock_runner, Ok)?,
        })
    }

    /// Writes the signature beside `sgxs`, where runners look for it.
    pub fn sign(&self, sgxs: &Path, settings: &Settings, key: &Path) -> Result<()> {
        // Unlike `key`, this is never `-`, which would mean standard input.
        let key = Path::new(".").join(key);
        // `sgxs-sign` panics on any other key, or asks for its password.
        sigstruct::read_key(&key)?;
        let mut command = Command::new(&self.signer);
        command
            .args(settings.debug.then_some("--debug"))
            .args([XFRM, "--key"])
            .args([&key, sgxs, &sgxs.with_extension("sig")]);
        run_quietly(&mut command).with_context(|| format!("cannot sign with {key:?}"))
    }

    /// The package's runner, if it is a loader in its own right. A script is taken to start Fortanix's.
    pub fn foreign_loader(&self) -> Option<&Path> {
        (search::is_binary(&self.runner) && !self.runner.ends_with(STOCK_RUNNER))
            .then_some(&self.runner)
    }

    /// The start of a command that gives the enclave its quotes and its files, and ends with it.
    ///
    /// Several programs can run in one VM, so each gets free ports, to which the library for Fortanix's
    /// runner leads the enclave. A foreign loader has no such library. It gets the services only if
    /// the package has a store, and then on their usual ports.
    pub fn services(&self, store: Option<&Path>) -> Result<Vec<OsString>> {
        let is_foreign = self.foreign_loader().is_some();
        if is_foreign && store.is_none() {
            return Ok(Vec::new());
        }
        let service = search::beside_this_command("nestedsgx-quote")?;
        let service = service.context("nestedsgx-quote is missing; install NestedSGX again")?;
        let mut words = vec![service.into(), "serve".into()];
        if let Some(store) = store {
            words.extend(["--store".into(), store.into()]);
        }
        words.extend((!is_foreign).then(|| "--free-ports".into()));
        words.push("--".into());
        Ok(words)
    }

    /// The command that runs the enclave, in the form that a package's own runner expects too.
    pub fn run_command(&self, sgxs: &Path, arguments: &[OsString]) -> Vec<OsString> {
        let mut command = vec![self.runner.clone().into(), sgxs.into()];
        command.extend((!arguments.is_empty()).then(|| "--".into()));
        command.extend_from_slice(arguments);
        command
    }
}

/// Lays the enclave out, in the file `sgxs`.
pub fn convert(elf: &Path, settings: &Settings, sgxs: &Path) -> Result<()> {
    File::open(elf).with_context(|| format!("cannot read {elf:?}"))?;
    let mut command = Command::new(converter()?);
    command
        .arg(format!("--heap-size={}", settings.heap_size))
        .arg(format!("--stack-size={}", settings.stack_size))
        .arg(format!("--threads={}", settings.threads()))
        .arg(format!("--ssaframesize={}", settings.ssaframesize))
        .args(settings.debug.then_some("--debug"))
        .args(["--output".as_ref(), sgxs, "--".as_ref(), elf]);
    run_quietly(&mut command).with_context(|| {
        format!("cannot convert {elf:?}; is it built for x86_64-fortanix-unknown-sgx?")
    })
}

fn converter() -> Result<PathBuf> {
    find("ftxsgx-elf2sgxs", "fortanix-sgx-tools")
}

fn find(name: &str, package: &str) -> Result<PathBuf> {
    let command = env::current_exe().context("cannot tell where this command is")?;
    search::beside_this_command(name)?.with_context(|| {
        format!(
            "{name} is neither beside {command:?} nor in PATH; `cargo install {package}` gives it"
        )
    })
}

/// The standard streams are the enclave's, so a tool is heard only if it fails.
fn run_quietly(command: &mut Command) -> Result<()> {
    let tool = command.get_program().to_owned();
    let output = child::tie(command, Signal::KILL)
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {tool:?}"))?;
    let complaint = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success(),
        "{} ({})",
        Vec::from_iter(complaint.split_whitespace()).join(" "),
        output.status
    );
    Ok(())
}

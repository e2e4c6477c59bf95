//! `nestedsgx exec`.

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nestedsgx_link::User;
use nestedsgx_link::kept::PROTOCOL;

use super::run;
use crate::deadline::{Deadline, during};
use crate::enclave::Source;
use crate::kept::admission::{self, Answer, Request, Welcome};
use crate::kept::{self, Found, Name, Registry};
use crate::session::{self, Entry, Fault};
use crate::{Size, seconds};

pub const FAILURE: u8 = run::FAILURE;

/// When the link breaks because the VM has gone down, its keeper follows within this time.
const LAST_BREATH: Duration = Duration::from_secs(5);

/// Run a program of this machine in a VM that `start` has booted
///
/// The program gets what `run` gives it: your streams, terminal, signals, environment and working
/// directory, and this machine's files as they are now. Several can run at once.
///
/// The exit status is the program's, 124 after a timeout, or 125 if NestedSGX itself fails.
#[derive(clap::Args)]
pub struct Args {
    /// The VM
    pub(super) name: Name,
    /// How runtimes that use the vDSO enter their enclaves [default: as the VM was started]
    #[arg(long, value_name = "HOW")]
    pub(super) entry: Option<Entry>,
    /// Let the program change this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    pub(super) write: Vec<PathBuf>,
    /// Run the program as the guest's root; its rights on this machine's files stay yours
    #[arg(long)]
    pub(super) root: bool,
    /// Kill the program after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse)]
    pub(super) timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
    /// The enclave, if `cargo-runner` runs one.
    #[arg(skip)]
    pub(super) source: Option<Source>,
}

/// Why a VM has not taken a program, if a new VM might.
pub enum Absence {
    NoSuchVm,
    Ended(String),
    Stopping(kept::Entry),
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let name = &args.name;
    attempt(args, &Deadline::after(args.timeout))?.map_err(|absence| match absence {
        Absence::NoSuchVm => anyhow!("no VM is named {name}; `nestedsgx start {name}` boots one"),
        Absence::Ended(reason) => ended(name, &reason),
        // It may have crashed a moment ago.
        Absence::Stopping(vm) => match vm.await_ending(LAST_BREATH) {
            Some(reason) => ended(name, &reason),
            None => anyhow!("the VM {name} is stopping"),
        },
    })
}

pub fn ended(name: &Name, reason: &str) -> anyhow::Error {
    anyhow!("the VM {name} has ended: {reason}")
}

/// Runs the program, unless the VM is not there to take it.
pub fn attempt(args: &Args, deadline: &Deadline) -> Result<Result<ExitCode, Absence>> {
    let name = &args.name;
    let mut program = session::program(&args.command, session::current_user()?)?;
    let writable = session::writable_folders(program.directory.as_ref(), &args.write)?;
    let found = Registry::lock()?.find(name)?;
    let vm = match found {
        Found::Nothing => return Ok(Err(Absence::NoSuchVm)),
        Found::Ended(_, reason) => return Ok(Err(Absence::Ended(reason))),
        Found::Live(vm) => vm,
    };
    let record = vm.record();
    ensure!(
        !record.own_guest,
        "the VM {name} is a guest of your own, which takes no programs from `exec`; use ssh"
    );
    // A keeper that is stopping removes its record first, which then reads as protocol 0.
    ensure!(
        record.protocol == PROTOCOL || vm.await_ending(LAST_BREATH).is_some(),
        "another release of NestedSGX has started the VM {name}; stop it and start it again"
    );
    let (socket, welcome) = match knock(&vm, writable) {
        Ok((socket, Answer::Welcome(welcome))) => (socket, welcome),
        Ok((_, Answer::Stopping)) => return Ok(Err(Absence::Stopping(vm))),
        Ok((_, Answer::Refused(reason))) => bail!("the VM {name} refuses the program: {reason}"),
        Err(error) => {
            let ending = vm.await_ending(LAST_BREATH).ok_or(error);
            let reason = ending.with_context(|| format!("cannot reach the VM {name}"))?;
            Registry::lock()?.find(name)?;
            return Ok(Err(Absence::Ended(reason)));
        }
    };

    let Welcome {
        system,
        root,
        entry,
    } = *welcome;
    if root || args.root {
        program.user = User::default();
    }
    let entry = args.entry.unwrap_or(entry);
    session::use_libraries(&mut program.environment, &args.command, entry);
    match session::attend(socket, system, program, deadline.hand_over()) {
        Ok(ending) => Ok(Ok(run::status(
            ending,
            args.timeout,
            Size(record.memory_bytes),
            args.source.as_ref(),
        ))),
        Err(Fault::Other(error)) => Err(error),
        Err(Fault::Vanished) => Err(match vm.await_ending(LAST_BREATH) {
            Some(reason) => ended(name, &reason),
            None => anyhow!("the VM {name} has lost the program; `start --boot-log` may show why"),
        }),
    }
}

/// A keeper answers only when its VM is up.
fn knock(vm: &kept::Entry, writable: Vec<PathBuf>) -> std::io::Result<(UnixStream, Answer)> {
    during("waiting for the VM", || {
        let socket = vm.connect()?;
        let writable = writable.into_iter().map(Into::into).collect();
        admission::send(&socket, &Request::Run { writable })?;
        let answer = admission::receive(&socket)?;
        Ok((socket, answer))
    })
}

//! `nestedsgx stop`.

use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, pidfd_send_signal};

use super::exec::ended;
use crate::deadline::during;
use crate::kept::{Entry, Found, Name, Registry, STOP_TIME};
use crate::report::report;

pub const FAILURE: u8 = 1;

/// What a keeper gets for its own work, beyond the guest's time.
const MARGIN: Duration = Duration::from_secs(10);

/// Power off a VM that `start` has booted, and return when it is gone
///
/// Its programs get SIGTERM, and SIGKILL after 10 seconds. A guest of your own gets its power button
/// pressed, and loses its power after the --stop-timeout of `start`.
#[derive(clap::Args)]
pub struct Args {
    /// The VMs
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let mut status = 0;
    for error in args.names.iter().filter_map(|name| stop(name).err()) {
        report(format_args!("{error:#}"));
        status = FAILURE;
    }
    Ok(status.into())
}

fn stop(name: &Name) -> Result<()> {
    let mut found = Registry::lock()?.find(name)?;
    match &found {
        Found::Nothing => bail!("no VM is named {name}; `nestedsgx list` shows yours"),
        Found::Ended(..) => {}
        Found::Live(vm) => {
            during("stopping the VM", || end_keeper(vm))
                .with_context(|| format!("cannot stop the VM {name}"))?;
            found = Registry::lock()?.find(name)?;
        }
    }
    if let Found::Ended(_, reason) = found {
        report(ended(name, &reason));
    }
    Ok(())
}

/// QEMU does not outlive its keeper.
fn end_keeper(vm: &Entry) -> Result<()> {
    let keeper = match vm.keeper() {
        Err(_) if vm.await_ending(MARGIN).is_some() => return Ok(()),
        result => result?,
    };
    let patience = vm.record().stop_timeout + STOP_TIME + MARGIN;
    // These fail only if it has just ended.
    for signal in [Signal::TERM, Signal::CONT] {
        let _ = pidfd_send_signal(&keeper, signal);
    }
    if !has_ended_within(&keeper, patience)? {
        let _ = pidfd_send_signal(&keeper, Signal::KILL);
        anyhow::ensure!(
            has_ended_within(&keeper, MARGIN)?,
            "its keeper survives SIGKILL"
        );
    }
    Ok(())
}

fn has_ended_within(process: &OwnedFd, patience: Duration) -> Result<bool> {
    let patience = Timespec::try_from(patience)?;
    Ok(poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&patience))? > 0)
}

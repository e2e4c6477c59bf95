//! `nestedsgx doctor`.

use std::process::ExitCode;

use anyhow::Result;

use super::run::Host;
use crate::doctor::{self, Role, ThisMachine};
use crate::{Installation, evidence};

pub const FAILURE: u8 = 2;

/// Say what this machine lacks as a host or as a guest, and what to do about it
///
/// It changes nothing. An SEV-SNP guest is checked as a guest, and any other machine as a host of
/// both kinds. The exit status is 0 if the machine is fit for one of these, and 1 if not.
#[derive(clap::Args)]
pub struct Args {
    /// Check it only as this kind of host
    #[arg(long)]
    host: Option<Host>,
    /// Check it as a guest
    #[arg(long, conflicts_with = "host")]
    guest: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let role = match args.host {
        Some(Host::Emulator) => Some(Role::Emulator),
        Some(Host::Kvm) => Some(Role::Kvm),
        None => args.guest.then_some(Role::Guest),
    };
    let (report, is_fit) = doctor::examine(&ThisMachine(&Installation::of_this_command()?), role);
    evidence::print(&report)?;
    Ok(u8::from(!is_fit).into())
}

//! `nestedsgx start`.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail};
use nestedsgx_link::kept::{Owner, PROTOCOL};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::run::{self, OWN_GUEST, OWN_GUEST_HEADING, Options, OwnGuestArgs};
use crate::deadline::Deadline;
use crate::kept::{ApplianceKeeper, Claim, Keeper, Name, Record, Registry, State, spawn};
use crate::vm::Wiring;
use crate::{Installation, Size, seconds, session};

pub const FAILURE: u8 = run::FAILURE;

/// Boot a confidential VM that stays up, and return when it is ready
///
/// `nestedsgx exec NAME` then runs programs in it without a boot, until `nestedsgx stop NAME`. Only
/// you can reach it. --write, --root and --entry hold for all its programs.
///
/// With --kernel or --disk it boots a guest of your own instead, and launches it again when it reboots.
///
/// The exit status is 0, 124 after a timeout, or 125 if the VM did not start.
#[derive(clap::Args)]
#[command(mut_arg("timeout", |argument| argument.help("Give up if the VM is not ready after this long")))]
pub struct Args {
    /// What to call the VM
    name: Name,
    /// Stop the VM when no program has run in it for this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse, conflicts_with = OWN_GUEST)]
    idle: Option<Duration>,
    /// Return only when the VM has ended. Meanwhile copy its console to standard output, and tell
    /// systemd when it is ready
    #[arg(long, conflicts_with = "unless_there")]
    foreground: bool,
    /// Succeed at once if there is a VM of that name, for runners that come at the same time
    #[arg(long, hide = true)]
    unless_there: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    own_guest: OwnGuestArgs,
    /// Take the guest for ready at once, since it will not say so
    #[arg(help_heading = OWN_GUEST_HEADING, long, requires = OWN_GUEST)]
    no_wait: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let (options, memory) = (&args.options, args.options.check()?);
    if options.print_command && args.own_guest.is_wanted() {
        let launch = args
            .own_guest
            .describe(options, memory)?
            .launch(Wiring::Printed)?;
        return launch.print().map(|()| ExitCode::SUCCESS);
    } else if options.print_command {
        let writable = session::real_folders(&options.write)?;
        return options.print_command(writable, memory);
    } else if !spawn::is_keeper() && !args.foreground {
        let words: Vec<_> = env::args_os().skip(2).collect();
        // Passing signals on lets `start` return only when the keeper has cleaned up.
        let signals = Signals::new([SIGINT, SIGTERM]).context("cannot catch signals")?;
        return Ok(spawn::spawn(&args.name, &words, Some(signals))?
            .err()
            .unwrap_or(0)
            .into());
    }

    let deadline = Deadline::after(options.timeout);
    let record = Record {
        protocol: PROTOCOL,
        state: State::Starting,
        pid: std::process::id(),
        started: jiff::Timestamp::now().as_second(),
        cpus: options.cpus(),
        memory_bytes: memory.0,
        epc_bytes: options.epc.0,
        resident: options.resident,
        forwards: Vec::from_iter(
            options
                .forward
                .iter()
                .map(|it| (it.ports.host, it.ports.guest)),
        ),
        addresses: Vec::from_iter(options.forward.iter().map(|it| it.address)),
        own_guest: args.own_guest.is_wanted(),
        stop_timeout: match args.own_guest.is_wanted() {
            true => args.own_guest.stop_timeout(),
            false => Duration::ZERO,
        },
        powered_off: false,
    };
    let name = &args.name;
    let mut claim = match Registry::lock()?.claim(name, record)? {
        Some(claim) => claim,
        None if args.unless_there => return spawn::detach().map(|()| ExitCode::SUCCESS),
        None => bail!("there is a VM named {name} already; `nestedsgx stop {name}` ends it"),
    };
    let result = match args.own_guest.is_wanted() {
        true => keep_own_guest(args, memory, &mut claim, deadline),
        false => keep(args, memory, &mut claim, deadline),
    };
    match &result {
        _ if args.foreground => claim.release()?,
        // Nobody is listening any longer.
        Err(error) if claim.has_run() => claim.abandon(&format!("{error:#}"))?,
        Ok(_) if claim.has_powered_off() => claim.abandon("the guest powered off")?,
        _ => claim.release()?,
    }
    result
}

fn keep(args: &Args, memory: Size, claim: &mut Claim, deadline: Deadline) -> Result<ExitCode> {
    let (options, installation) = (&args.options, Installation::of_this_command()?);
    let owner = Owner {
        user: run::user(options.root)?,
        environment: env::vars_os().collect(),
        directory: (env::current_dir().context("cannot find the working directory")?).into(),
    };
    let writable = session::real_folders(&options.write)?;
    let (sgx, listeners) = (installation.sgx()?, options.listen()?);
    let (machine, linux) = options.describe(&installation, writable, memory)?;
    options.supervise(memory, |boot_log| {
        let keeper = Keeper {
            machine,
            linux,
            sgx,
            owner,
            root: options.root,
            entry: options.entry,
            listeners,
            timeout: deadline.hand_over(),
            idle: args.idle,
            boot_log: args.console(boot_log)?,
        };
        keeper.run(claim, || args.report_ready(deadline))
    })
}

fn keep_own_guest(
    args: &Args,
    memory: Size,
    claim: &mut Claim,
    deadline: Deadline,
) -> Result<ExitCode> {
    let appliance = args.own_guest.describe(&args.options, memory)?;
    args.options.supervise(memory, |boot_log| {
        let keeper = ApplianceKeeper {
            appliance,
            reports_ready: !args.no_wait,
            timeout: deadline.hand_over(),
            stop_timeout: args.own_guest.stop_timeout(),
            boot_log: args.console(boot_log)?,
        };
        keeper.run(claim, || args.report_ready(deadline))
    })
}

impl Args {
    /// Where the VM's log goes.
    fn console(&self, boot_log: Option<File>) -> Result<Option<File>> {
        Ok(match boot_log {
            None if self.foreground => Some(io::stdout().as_fd().try_clone_to_owned()?.into()),
            file => file,
        })
    }

    fn report_ready(&self, deadline: Deadline) -> Result<()> {
        drop(deadline);
        match self.foreground {
            true => Ok(()),
            false => spawn::detach(),
        }
    }
}

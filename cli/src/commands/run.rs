//! `nestedsgx run`.

mod host;
mod options;
mod own_guest;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_link::User;

pub use self::host::Host;
pub use self::options::Options;
pub use self::own_guest::{HEADING as OWN_GUEST_HEADING, OWN_GUEST, OwnGuestArgs};
use crate::deadline::{self, Deadline, TIMED_OUT};
use crate::enclave::Source;
use crate::report::report;
use crate::session::{self, Ending, Session};
use crate::vm::Wiring;
use crate::{Installation, Size};

pub const FAILURE: u8 = 125;

/// Boot the confidential VM and run a program of this machine in it
///
/// The program sees this machine's files at their usual paths. They are read-only, but for the
/// working directory, the --write folders and a throwaway overlay on /tmp.
///
/// With --kernel or --disk it boots a guest of your own instead, with its console on this terminal.
///
/// The exit status is the program's, 124 after a timeout, or 125 if NestedSGX itself fails.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) options: Options,
    #[command(flatten)]
    own_guest: OwnGuestArgs,
    /// The program and its arguments
    #[arg(
        value_name = "PROGRAM",
        required_unless_present_any = ["kernel", "disk", "print_command"],
        conflicts_with_all = OwnGuestArgs::ALL,
        trailing_var_arg = true
    )]
    pub(super) command: Vec<OsString>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    execute_by(args, &Deadline::after(args.options.timeout))
}

/// Like [`execute`], with a clock that is running already.
pub fn execute_by(args: &Args, deadline: &Deadline) -> Result<ExitCode> {
    let memory = args.options.check()?;
    match args.own_guest.is_wanted() {
        true => boot_own_guest(args, memory, deadline),
        false => run_program(args, memory, deadline),
    }
}

fn run_program(args: &Args, memory: Size, deadline: &Deadline) -> Result<ExitCode> {
    let (options, installation) = (&args.options, Installation::of_this_command()?);
    let directory = std::env::current_dir().context("cannot find the working directory")?;
    let writable = session::writable_folders(&directory, &options.write)?;
    if options.print_command {
        return options.print_command(writable, memory);
    }

    let mut program = session::program(&args.command, user(options.root)?)?;
    session::use_libraries(&mut program.environment, &args.command, options.entry);
    let (sgx, listeners) = (Some(installation.sgx()?), options.listen()?);
    let (machine, linux) = options.describe(&installation, writable, memory)?;
    options.supervise(memory, |boot_log| {
        let session = Session {
            machine,
            linux,
            sgx,
            program,
            listeners,
            timeout: deadline.hand_over(),
            boot_log,
        };
        session.run()
    })
}

fn boot_own_guest(args: &Args, memory: Size, deadline: &Deadline) -> Result<ExitCode> {
    let (options, own_guest) = (&args.options, &args.own_guest);
    let appliance = own_guest.describe(options, memory)?;
    if options.print_command {
        return appliance
            .launch(Wiring::Printed)?
            .print()
            .map(|()| ExitCode::SUCCESS);
    }
    let launch = appliance.launch(Wiring::Interactive)?;
    options.supervise(memory, |boot_log| {
        session::run_on_console_with(
            launch,
            deadline.hand_over(),
            own_guest.stop_timeout(),
            boot_log,
        )
    })
}

/// Who runs a program in the guest.
pub fn user(root: bool) -> Result<User> {
    match root {
        true => Ok(User::default()),
        false => session::current_user(),
    }
}

/// Tells the user what there is to tell of `ending`, and returns its exit status.
pub fn status(
    ending: Ending,
    timeout: Option<Duration>,
    memory: Size,
    source: Option<&Source>,
) -> ExitCode {
    let status = match ending {
        Ending::Exited(exit) => {
            let notices = match source.filter(|_| exit.status != 0) {
                Some(source) => source.explain(&exit.notices, &session::last_words()),
                None => exit.notices,
            };
            notices.iter().for_each(report);
            if exit.out_of_memory {
                report(format_args!(
                    "the guest ran out of memory and killed a process; raise --memory from {memory}"
                ));
            }
            exit.status
        }
        Ending::TimedOut => {
            deadline::report_timeout(timeout.unwrap_or_default());
            TIMED_OUT
        }
        Ending::Signalled(number) => 128 + number,
    };
    status.into()
}

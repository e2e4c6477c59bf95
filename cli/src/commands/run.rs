//! `nestedsgx run`.

mod host;
mod own_guest;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_link::User;

pub use self::host::Host;
use self::host::HostArgs;
use self::own_guest::OwnGuestArgs;
use super::report;
use crate::session::{self, Ending, Entry, Forward, Outcome, Session};
use crate::vm::{Blob, KernelArg, Linux, Machine, Wiring};
use crate::{Installation, Size, seconds};

pub const FAILURE: u8 = 125;
const TIMED_OUT: u8 = 124;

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
    /// The number of vCPUs: up to 16 on the emulator, and 255 under KVM
    #[arg(long, value_name = "N", default_value_t = Machine::DEFAULT_CPUS)]
    cpus: u8,
    /// The VM's memory, the EPC included [default: 1G, or more for a larger EPC]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The memory for enclaves, a multiple of 2M
    #[arg(long, value_name = "SIZE", default_value_t = Machine::DEFAULT_EPC)]
    epc: Size,
    /// Load Linux's sev-guest driver, which gives /dev/sev-guest and /sys/kernel/config/tsm/report
    #[arg(long)]
    sev_guest: bool,
    /// How runtimes that use the vDSO enter their enclaves
    #[arg(long, value_name = "HOW", default_value = "trap")]
    entry: Entry,
    /// Let the program change this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    write: Vec<PathBuf>,
    /// Forward a TCP port of 127.0.0.1 to a port of the guest (repeatable)
    #[arg(long, value_name = "[HOST:]GUEST")]
    forward: Vec<Forward>,
    /// Let the guest open connections to this machine and beyond
    #[arg(long)]
    network: bool,
    /// Run the program as the guest's root; its rights on this machine's files stay yours
    #[arg(long)]
    root: bool,
    /// Stop after this long, the boot included
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse)]
    timeout: Option<Duration>,
    /// Write the serial console and the emulator's log to this file
    #[arg(long, value_name = "FILE")]
    boot_log: Option<PathBuf>,
    /// Add one parameter to the guest kernel's command line (repeatable)
    #[arg(long, value_name = "PARAMETER")]
    kernel_arg: Vec<KernelArg>,
    /// Print QEMU's command line for a shell, and start nothing
    #[arg(long)]
    print_command: bool,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    own_guest: OwnGuestArgs,
    /// The program and its arguments
    #[arg(
        value_name = "PROGRAM",
        required_unless_present_any = ["kernel", "disk", "print_command"],
        trailing_var_arg = true
    )]
    command: Vec<OsString>,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    args.host.check()?;
    let memory = Machine::memory_for(args.memory, args.epc)?;
    let installation = Installation::of_this_command()?;
    if args.own_guest.is_wanted() {
        boot_own_guest(args, &installation, memory)
    } else {
        run_program(args, &installation, memory)
    }
}

fn run_program(args: Args, installation: &Installation, memory: Size) -> Result<ExitCode> {
    let directory = std::env::current_dir().context("cannot find the working directory")?;
    let mut linux = Linux {
        writable: session::writable_folders(&directory, &args.write)?,
        kernel: installation.kernel()?,
        initramfs: installation.initramfs()?,
        arguments: args.kernel_arg.clone(),
        network: args.network,
        sev_guest: args.sev_guest,
        certificates: Vec::new(),
    };
    if args.print_command {
        let (machine, _) = host::prepare(&args, installation, memory)?;
        let mut launch = machine.launch_with(Wiring::Printed)?;
        linux.add_to(&machine, &mut launch)?;
        report(
            "this guest gets its program from `run` alone; --kernel or --disk gives a command for a shell",
        );
        return launch.print().map(|()| ExitCode::SUCCESS);
    }

    let user = if args.root {
        User::default()
    } else {
        session::current_user()?
    };
    let mut program = session::program(&args.command, user)?;
    session::use_libraries(&mut program.environment, args.entry);
    let sgx = Some(installation.sgx()?);
    let listeners = args
        .forward
        .iter()
        .map(Forward::listen)
        .collect::<Result<_>>()?;

    let (machine, certificates) = host::prepare(&args, installation, memory)?;
    // The program finds those that are files of this machine where they are.
    for (name, contents) in certificates {
        if let Blob::Bytes(bytes) = contents {
            linux.certificates.push((name, bytes));
        }
    }
    supervise(&args, memory, |boot_log| {
        let session = Session {
            machine,
            linux,
            sgx,
            program,
            listeners,
            timeout: args.timeout,
            boot_log,
        };
        session.run()
    })
}

fn boot_own_guest(args: Args, installation: &Installation, memory: Size) -> Result<ExitCode> {
    let mut guest = own_guest::describe(&args)?;
    let machine;
    (machine, guest.certificates) = host::prepare(&args, installation, memory)?;
    let mut launch = machine.launch_with(match args.print_command {
        true => Wiring::Printed,
        false => Wiring::Interactive,
    })?;
    guest.add_to(&machine, &mut launch)?;
    if args.print_command {
        return launch.print().map(|()| ExitCode::SUCCESS);
    }
    supervise(&args, memory, |boot_log| {
        session::run_on_console(launch, args.timeout, boot_log)
    })
}

/// Has `run` run the VM with the --boot-log file, and turns the outcome into an exit status.
fn supervise(
    args: &Args,
    memory: Size,
    run: impl FnOnce(Option<File>) -> Result<Outcome>,
) -> Result<ExitCode> {
    let stats_file = args.host.stats.as_deref().map(create).transpose()?;
    let outcome = run(args.boot_log.as_deref().map(create).transpose()?)?;

    let stats_result = stats_file.map_or(Ok(()), |mut file| {
        let stats = outcome
            .stats
            .context("the VM ended without reporting its counters")?;
        writeln!(file, "{stats}").context("cannot write the --stats file")
    });
    let status = match outcome.ending? {
        Ending::Exited(exit) => {
            stats_result?;
            for notice in &exit.notices {
                report(notice);
            }
            if exit.out_of_memory {
                report(format_args!(
                    "the guest ran out of memory and killed a process; raise --memory from {memory}"
                ));
            }
            exit.status
        }
        Ending::TimedOut => {
            report(format_args!(
                "timed out after {:?}",
                args.timeout.unwrap_or_default()
            ));
            TIMED_OUT
        }
        Ending::Signalled(number) => 128 + number,
    };
    Ok(status.into())
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot create {path:?}"))
}

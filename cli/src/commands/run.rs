//! `nestedsgx run`.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nestedsgx_link::User;

use super::report;
use crate::session::{self, Ending, Forward, Session};
use crate::vm::{Firmware, KernelArg, Linux, Machine};
use crate::{Installation, Size};

pub const FAILURE: u8 = 125;
const TIMED_OUT: u8 = 124;

/// Boot the confidential VM and run a program of this machine in it
///
/// The program sees this machine's files at their usual paths. They are read-only, but for the
/// working directory, the --write folders and a throwaway overlay on /tmp.
///
/// The exit status is the program's, 124 after a timeout, or 125 if NestedSGX itself fails.
#[derive(clap::Args)]
pub struct Args {
    /// The number of vCPUs, from 1 to 16
    #[arg(long, value_name = "N", default_value_t = Machine::DEFAULT_CPUS)]
    cpus: u8,
    /// The VM's memory, the EPC included [default: 1G, or more for a larger EPC]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The memory for enclaves, a multiple of 2M
    #[arg(long, value_name = "SIZE", default_value_t = Machine::DEFAULT_EPC)]
    epc: Size,
    /// Create this private folder for state that outlasts a run (none is kept in it yet)
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Boot this IGVM image in place of the one that was built with the command
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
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
    /// Write the emulator's counters to this file, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Stop after this long, the boot included
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Write the serial console and the emulator's log to this file
    #[arg(long, value_name = "FILE")]
    boot_log: Option<PathBuf>,
    /// Add one parameter to the guest kernel's command line (repeatable)
    #[arg(long, value_name = "PARAMETER")]
    kernel_arg: Vec<KernelArg>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(args: Args) -> Result<ExitCode> {
    let user = if args.root {
        User::default()
    } else {
        session::current_user()?
    };
    let program = session::program(&args.command, user)?;
    let writable = session::writable_folders(Path::new(&program.directory), &args.write)?;
    let memory = Machine::memory_for(args.memory, args.epc)?;

    let installation = Installation::of_this_command()?;
    let image = args
        .image
        .map_or_else(|| installation.image(), check_image)?;
    let firmware = Firmware::Emulator {
        rom: installation.emulator()?,
        image,
        epc: args.epc,
    };
    let machine = Machine::new(installation.qemu()?, firmware, args.cpus, memory)?;
    let linux = Linux {
        kernel: installation.kernel()?,
        initramfs: installation.initramfs()?,
        arguments: args.kernel_arg,
        writable,
        network: args.network,
    };
    let driver = Some(installation.driver()?);
    let listeners = args
        .forward
        .iter()
        .map(Forward::listen)
        .collect::<Result<_>>()?;

    args.state.as_deref().map(create_state).transpose()?;
    let stats_file = args.stats.as_deref().map(create).transpose()?;
    let boot_log = args.boot_log.as_deref().map(create).transpose()?;

    let timeout = args.timeout;
    let outcome = Session {
        machine,
        linux,
        driver,
        program,
        listeners,
        timeout,
        boot_log,
    }
    .run()?;

    let stats_result = stats_file.map_or(Ok(()), |mut file| {
        let stats = outcome
            .stats
            .context("the VM ended without reporting its counters")?;
        writeln!(file, "{stats}").context("cannot write the --stats file")
    });
    let status = match outcome.ending? {
        Ending::Exited(exit) => {
            stats_result?;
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
                timeout.unwrap_or_default()
            ));
            TIMED_OUT
        }
        Ending::Signalled(number) => 128 + number,
    };
    Ok(status.into())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (f64::MIN_POSITIVE..1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a positive number of seconds")
}

/// Catches the wrong kind of file before QEMU starts. The emulator checks the rest.
fn check_image(path: PathBuf) -> Result<PathBuf> {
    let cannot_read = || format!("cannot read the image {path:?}");
    ensure!(
        fs::metadata(&path).with_context(cannot_read)?.is_file(),
        "{path:?} is not a file"
    );
    let mut magic = [0; 4];
    let mut file = File::open(&path).with_context(cannot_read)?;
    let is_igvm = file.read_exact(&mut magic).is_ok() && magic == *b"IGVM";
    ensure!(is_igvm, "{path:?} is not an IGVM image");
    Ok(path)
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot create {path:?}"))
}

/// A folder that exists is made private too, unless it is one that others work in.
fn create_state(path: &Path) -> Result<()> {
    let metadata = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .and_then(|()| fs::metadata(path))
        .with_context(|| format!("cannot create the state folder {path:?}"))?;
    ensure!(
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0,
        "others can write to the state folder {path:?}; name a new folder, or one of your own with mode 700"
    );
    fs::set_permissions(path, Permissions::from_mode(0o700))
        .with_context(|| format!("cannot make the state folder {path:?} private"))
}

//! `nestedsgx run`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nestedsgx_link::User;
use nestedsgx_verifier::FamilyId;
use snp::tcb::TcbVersion;
use snp_firmware::Chip;
use snp_switches::Switch;

use super::report;
use crate::image::{self, Identity, Image};
use crate::session::{self, Ending, Entry, Forward, Session};
use crate::state::State;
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
    /// Keep the emulated chip and a development ID key here, so that sealed data outlasts the run
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Boot this IGVM image, as it is, in place of the one that was built with the command
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The security version in the development signature [default: 0]
    #[arg(long, value_name = "N", requires = "state", conflicts_with = "image")]
    guest_svn: Option<u32>,
    /// The emulated chip's firmware versions [default: 4,0,24,219]
    #[arg(long, value_name = "BOOTLOADER,TEE,SNP,MICROCODE", value_parser = parse_tcb)]
    tcb: Option<TcbVersion>,
    /// Throttle every Nth request to the SNP firmware, starting with the first; at least 2
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    throttle: Option<u32>,
    /// Make the emulated host hostile in this way, such as late-ticks (repeatable)
    #[arg(long, value_name = "SWITCH")]
    misbehave: Vec<Switch>,
    /// Load Linux's sev-guest driver, which gives /dev/sev-guest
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
    /// Write the emulator's counters to this file, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Let the emulator count each level's instructions; the guest gets one vCPU and a false clock
    #[arg(long, conflicts_with = "cpus")]
    count_instructions: bool,
    /// Give the boot vCPU APIC ID 0, as COCONUT-SVSM needs; all vCPUs then share one thread
    #[arg(long)]
    apic_id_zero: bool,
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
    let mut program = session::program(&args.command, user)?;
    session::use_libraries(&mut program.environment, args.entry);
    let writable = session::writable_folders(Path::new(&program.directory), &args.write)?;
    let memory = Machine::memory_for(args.memory, args.epc)?;

    let installation = Installation::of_this_command()?;
    let is_own_image = args.image.is_none();
    let mut image = read_image(&args.image.map_or_else(|| installation.image(), Ok)?)?;
    let (qemu, rom) = (installation.qemu()?, installation.emulator()?);
    let (kernel, initramfs) = (installation.kernel()?, installation.initramfs()?);
    let sgx = Some(installation.sgx()?);
    let listeners = args
        .forward
        .iter()
        .map(Forward::listen)
        .collect::<Result<_>>()?;

    let state = (args.state.as_deref()).map_or_else(State::throwaway, State::open)?;
    let chip = state.certify(args.tcb.unwrap_or(Chip::DEFAULT_TCB))?;
    if is_own_image && let Some(key) = &state.id_key {
        let identity = Identity {
            family_id: FamilyId::DEFAULT,
            guest_svn: args.guest_svn.unwrap_or(0),
        };
        image = Image::parse(&image)?.sign(key, identity)?;
    }
    drop(state);

    let firmware = Firmware::Emulator {
        rom,
        image,
        epc: args.epc,
        chip: Some(chip.file),
        throttle: args.throttle,
        misbehave: args.misbehave,
    };
    let machine = if args.count_instructions {
        Machine::counting_instructions(qemu, firmware, memory)?
    } else {
        Machine::new(qemu, firmware, args.cpus, memory)?
    };
    let machine = machine.with_apic_id_zero(args.apic_id_zero);
    let linux = Linux {
        kernel,
        initramfs,
        arguments: args.kernel_arg,
        writable,
        network: args.network,
        sev_guest: args.sev_guest,
        certificates: chip.certificates,
    };
    let stats_file = args.stats.as_deref().map(create).transpose()?;
    let boot_log = args.boot_log.as_deref().map(create).transpose()?;

    let timeout = args.timeout;
    let outcome = Session {
        machine,
        linux,
        sgx,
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

fn parse_tcb(text: &str) -> Result<TcbVersion, &'static str> {
    let numbers: Result<Vec<u8>, _> = text.split(',').map(str::parse).collect();
    match numbers.as_deref() {
        Ok(&[bootloader, tee, snp, microcode]) => {
            Ok(TcbVersion::milan(bootloader, tee, snp, microcode))
        }
        _ => Err("expected four numbers from 0 to 255, such as 4,0,24,219"),
    }
}

/// Catches the wrong kind of file before QEMU starts. The emulator checks the rest.
fn read_image(path: &Path) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read the image {path:?}");
    let metadata = fs::metadata(path).with_context(cannot_read)?;
    ensure!(metadata.is_file(), "{path:?} is not a file");
    ensure!(
        metadata.len() <= image::MAX_SIZE as u64,
        "{path:?} is larger than an image's limit of {} bytes",
        image::MAX_SIZE
    );
    let bytes = fs::read(path).with_context(cannot_read)?;
    ensure!(Image::is_igvm(&bytes), "{path:?} is not an IGVM image");
    Ok(bytes)
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot create {path:?}"))
}

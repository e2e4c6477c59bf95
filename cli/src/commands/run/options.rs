//! The options that `run`, `start` and `cargo-runner` share, and the VM that they describe.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use super::host::{self, HostArgs};
use crate::enclave::Source;
use crate::report::report;
use crate::session::{Binding, Ending, Entry, Listener, Outcome};
use crate::vm::{Blob, KernelArg, Linux, Machine, Wiring};
use crate::{Installation, Size, kept, lock, seconds};

#[derive(clap::Args)]
pub struct Options {
    /// The number of vCPUs: up to 16 on the emulator, and 255 under KVM
    #[arg(long, value_name = "N", default_value_t = Machine::DEFAULT_CPUS)]
    pub(super) cpus: u8,
    /// The VM's memory, the EPC included [default: 1G, or more for a larger EPC]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The memory for enclaves, a multiple of 2M
    #[arg(long, value_name = "SIZE", default_value_t = Machine::DEFAULT_EPC)]
    pub epc: Size,
    /// Keep enclaves wholly in the EPC, so that Linux can neither cause nor see their page faults.
    /// They lose SGX2, and get other seal keys
    #[arg(long)]
    pub resident: bool,
    /// Boot the image that has a TPM 2.0, which measures the kernel, its initrd and its command line
    #[arg(long)]
    pub tpm: bool,
    /// Lock the kernel's code before any program starts, as `nestedsgx lock` does
    #[arg(long)]
    lock: bool,
    /// Load Linux's sev-guest driver, which gives /dev/sev-guest and /sys/kernel/config/tsm/report
    #[arg(long)]
    sev_guest: bool,
    /// How runtimes that use the vDSO enter their enclaves
    #[arg(long, value_name = "HOW", default_value = "trap")]
    pub entry: Entry,
    /// Let the program change this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    pub write: Vec<PathBuf>,
    /// Forward a TCP port of ADDRESS, by default 127.0.0.1, to a port of the guest (repeatable)
    #[arg(long, value_name = "[[ADDRESS:]HOST:]GUEST")]
    pub forward: Vec<Binding>,
    /// Let the guest open connections to this machine and beyond
    #[arg(long)]
    pub network: bool,
    /// Run the program as the guest's root; its rights on this machine's files stay yours
    #[arg(long)]
    pub root: bool,
    /// Stop after this long, the boot included
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse)]
    pub timeout: Option<Duration>,
    /// Write the serial console and the emulator's log to this file
    #[arg(long, value_name = "FILE")]
    boot_log: Option<PathBuf>,
    /// Add one parameter to the guest kernel's command line (repeatable)
    #[arg(long, value_name = "PARAMETER")]
    pub kernel_arg: Vec<KernelArg>,
    /// Print QEMU's command line for a shell, and start nothing
    #[arg(long)]
    pub print_command: bool,
    #[command(flatten)]
    pub host: HostArgs,
    /// The enclave, if `cargo-runner` runs one.
    #[arg(skip)]
    pub source: Option<Source>,
}

impl Options {
    /// Refuses what cannot go together, and returns the VM's memory.
    pub fn check(&self) -> Result<Size> {
        self.host.check()?;
        if self.lock && self.cpus() == 1 {
            report(lock::ONE_VCPU);
        }
        Machine::memory_for(self.memory, self.epc)
    }

    /// The number of vCPUs that the guest gets.
    pub fn cpus(&self) -> u8 {
        if self.host.count_instructions {
            1
        } else {
            self.cpus
        }
    }

    /// The image to boot.
    pub fn image(&self, installation: &Installation) -> Result<PathBuf> {
        match &self.host.image {
            Some(path) => Ok(path.clone()),
            None if self.tpm => installation.tpm_image(),
            None => installation.image(),
        }
    }

    /// Takes the forwarded ports.
    pub fn listen(&self) -> Result<Vec<Listener>> {
        let listen = |forward: &Binding| {
            forward.listen().or_else(|_| {
                // Whatever keeps this from working, the user needs to hear of the port.
                let _ = kept::reclaim(forward.ports.host);
                forward.listen()
            })
        };
        self.forward.iter().map(listen).collect()
    }

    /// Describes the VM with our own Linux in it.
    pub fn describe(
        &self,
        installation: &Installation,
        writable: Vec<PathBuf>,
        memory: Size,
    ) -> Result<(Machine, Linux)> {
        let mut linux = Linux {
            writable,
            kernel: installation.kernel()?,
            initramfs: installation.initramfs()?,
            arguments: Linux::arguments(&self.kernel_arg, self.resident, self.tpm, self.lock),
            network: self.network,
            // The evidence of a boot begins with a report.
            sev_guest: self.sev_guest || self.tpm,
            certificates: Vec::new(),
        };
        let (machine, certificates) = host::prepare(self, installation, memory)?;
        // The program finds those that are files of this machine where they are.
        for (name, contents) in certificates {
            if let Blob::Bytes(bytes) = contents {
                linux.certificates.push((name, bytes));
            }
        }
        Ok((machine, linux))
    }

    /// Does --print-command for that VM.
    pub fn print_command(&self, writable: Vec<PathBuf>, memory: Size) -> Result<ExitCode> {
        let (machine, linux) =
            self.describe(&Installation::of_this_command()?, writable, memory)?;
        let mut launch = machine.launch_with(Wiring::Printed)?;
        linux.add_to(&machine, &mut launch)?;
        report(
            "this guest gets its program from `run` alone; --kernel or --disk gives a command for a shell",
        );
        launch.print().map(|()| ExitCode::SUCCESS)
    }

    /// Has `run` run the VM with the --boot-log file, and turns the outcome into an exit status.
    pub fn supervise(
        &self,
        memory: Size,
        run: impl FnOnce(Option<File>) -> Result<Outcome>,
    ) -> Result<ExitCode> {
        let stats_file = self.host.stats.as_deref().map(create).transpose()?;
        let outcome = run(self.boot_log.as_deref().map(create).transpose()?)?;

        let stats_result = stats_file.map_or(Ok(()), |mut file| {
            let stats = outcome
                .stats
                .context("the VM ended without reporting its counters")?;
            writeln!(file, "{stats}").context("cannot write the --stats file")
        });
        let ending = outcome.ending?;
        if let Ending::Exited(_) = ending {
            stats_result?;
        }
        Ok(super::status(
            ending,
            self.timeout,
            memory,
            self.source.as_ref(),
        ))
    }
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot create {path:?}"))
}

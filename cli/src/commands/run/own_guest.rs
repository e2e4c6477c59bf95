//! The options of `run` and `start` that boot the user's own guest.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Options, host};
use crate::session::DEFAULT_STOP_TIMEOUT;
use crate::vm::{Appliance, Attachment, Card, Disk, Interface, Kernel, Mac, OwnGuest};
use crate::{Installation, Size, seconds};

pub const HEADING: &str = "For a guest of your own";
/// The group of the options that ask for such a guest.
pub const OWN_GUEST: &str = "own guest";
/// The options that only our own init can serve.
const FOR_A_PROGRAM: [&str; 5] = ["write", "root", "entry", "sev_guest", "lock"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new(OWN_GUEST).multiple(true))]
pub struct OwnGuestArgs {
    /// Boot this Linux kernel
    #[arg(help_heading = HEADING, long, value_name = "FILE", group = OWN_GUEST)]
    #[arg(conflicts_with_all = FOR_A_PROGRAM)]
    kernel: Option<PathBuf>,
    /// That kernel's initial RAM disk
    #[arg(help_heading = HEADING, long, value_name = "FILE", requires = "kernel")]
    #[arg(conflicts_with_all = FOR_A_PROGRAM)]
    initrd: Option<PathBuf>,
    /// Attach this disk, raw unless it says qcow2:, and without --kernel boot the first (repeatable)
    #[arg(help_heading = HEADING, long, value_name = "[raw:|qcow2:]FILE", group = OWN_GUEST)]
    #[arg(conflicts_with_all = FOR_A_PROGRAM)]
    disk: Vec<OsString>,
    /// Give the guest a network card on this tap device
    #[arg(help_heading = HEADING, long, value_name = "NAME", group = "card", requires = OWN_GUEST)]
    tap: Option<Interface>,
    /// Give the guest a network card on this bridge; that needs CAP_NET_ADMIN
    #[arg(help_heading = HEADING, long, value_name = "NAME", group = "card", requires = OWN_GUEST)]
    bridge: Option<Interface>,
    /// That card's address [default: derived from this machine's name and the guest's files]
    #[arg(help_heading = HEADING, long, value_name = "ADDRESS", requires = "card")]
    mac: Option<Mac>,
    /// How long the guest has to power off after the power button, before its power is cut [default: 120]
    #[arg(help_heading = HEADING, long, value_name = "SECONDS", value_parser = seconds::parse)]
    #[arg(requires = OWN_GUEST)]
    stop_timeout: Option<Duration>,
}

impl OwnGuestArgs {
    /// These options, which a program excludes.
    pub const ALL: [&str; 7] = [
        "kernel",
        "initrd",
        "disk",
        "tap",
        "bridge",
        "mac",
        "stop_timeout",
    ];

    pub fn is_wanted(&self) -> bool {
        self.kernel.is_some() || !self.disk.is_empty()
    }

    pub fn stop_timeout(&self) -> Duration {
        self.stop_timeout.unwrap_or(DEFAULT_STOP_TIMEOUT)
    }

    /// Checks the files and the network first, so that a slip costs no boot.
    pub fn describe(&self, args: &Options, memory: Size) -> Result<Appliance> {
        ensure!(
            self.kernel.is_some() || args.kernel_arg.is_empty(),
            "--kernel-arg needs --kernel; a disk's boot loader gives its kernel the command line"
        );
        let open = |kernel| Kernel::open(kernel, self.initrd.as_deref(), args.kernel_arg.clone());
        let kernel = self.kernel.as_deref().map(open).transpose()?;
        let disks = self.disk.iter().map(|disk| Disk::open(disk));
        let disks = disks.collect::<Result<Vec<_>>>()?;
        if !args.print_command {
            // QEMU takes the ports itself, but says less about one that is in use.
            args.listen()?;
        }
        let card = self.card(&disks, args.print_command)?;
        let (machine, certificates) =
            host::prepare(args, &Installation::of_this_command()?, memory)?;
        Ok(Appliance {
            machine,
            guest: OwnGuest {
                kernel,
                disks,
                network: false,
                forwards: Vec::new(),
                certificates,
            },
            network: args.network,
            forwards: args.forward.clone(),
            card,
        })
    }

    fn card(&self, disks: &[Disk], is_printed: bool) -> Result<Option<Card>> {
        let bridge = self.bridge.clone().map(Attachment::Bridge);
        let Some(attachment) = self.tap.clone().map(Attachment::Tap).or(bridge) else {
            return Ok(None);
        };
        // A guest keeps its address, and so its DHCP lease, for as long as it keeps its files.
        let mut seed = rustix::system::uname().nodename().to_bytes().to_vec();
        for file in (disks.iter().map(Disk::path))
            .chain(self.kernel.as_deref())
            .take(1)
        {
            seed.extend(path::absolute(file)?.as_os_str().as_bytes());
        }
        let mac = self.mac.unwrap_or_else(|| Mac::derive(&seed));
        Ok(Some(match is_printed {
            true => Card::unopened(attachment, mac),
            false => Card::open(attachment, mac)?,
        }))
    }
}

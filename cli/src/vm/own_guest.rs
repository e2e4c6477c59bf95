//! A guest that the user brings: a kernel, disks, or both.

use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::appliance::add_user_network;
use super::linux::command_line;
use super::{Blob, Disk, KernelArg, Launch, Machine};
use crate::session::Forward;

/// Where the setup header of Linux's boot protocol has its signature.
const SIGNATURE_OFFSET: usize = 0x202;

/// A kernel that OVMF can start.
pub struct Kernel {
    path: PathBuf,
    initrd: Option<PathBuf>,
    arguments: Vec<KernelArg>,
}

impl Kernel {
    /// Checks the files. With any other kind of kernel, QEMU would split `initrd` at its commas.
    pub fn open(path: &Path, initrd: Option<&Path>, arguments: Vec<KernelArg>) -> Result<Self> {
        let start = start_of("kernel", path)?;
        ensure!(
            start.starts_with(b"MZ") && start.get(SIGNATURE_OFFSET..) == Some(b"HdrS"),
            "{path:?} is not a Linux kernel with an EFI stub, as a distribution's vmlinuz is"
        );
        if let Some(initrd) = initrd {
            start_of("initrd", initrd)?;
        }
        Ok(Self {
            path: path::absolute(path)?,
            initrd: initrd.map(path::absolute).transpose()?,
            arguments,
        })
    }
}

fn start_of(what: &str, path: &Path) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read the {what} {path:?}");
    let metadata = fs::metadata(path).with_context(cannot_read)?;
    ensure!(metadata.is_file(), "the {what} {path:?} is not a file");
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(SIGNATURE_OFFSET as u64 + 4)
                .read_to_end(&mut start)
        })
        .with_context(cannot_read)?;
    Ok(start)
}

/// A guest with none of the host's files, and no init of ours.
pub struct OwnGuest {
    /// Without one, OVMF boots the first disk.
    pub kernel: Option<Kernel>,
    /// Its disks.
    pub disks: Vec<Disk>,
    /// Whether it can open connections.
    pub network: bool,
    /// The ports of the host's loopback interface that lead to its network card.
    pub forwards: Vec<Forward>,
    /// The names and contents of the chip's certificates.
    pub certificates: Vec<(String, Blob)>,
}

impl OwnGuest {
    /// Adds the guest to the `launch` of `machine`.
    pub fn add_to(&self, machine: &Machine, launch: &mut Launch) -> Result<()> {
        if let Some(kernel) = &self.kernel {
            launch.option("-kernel", &kernel.path).option(
                "-append",
                command_line(machine.uses_kvm(), &[], &kernel.arguments)?,
            );
            if let Some(initrd) = &kernel.initrd {
                launch.option("-initrd", initrd);
            }
        }
        for (index, disk) in self.disks.iter().enumerate() {
            disk.add_to(launch, index, index == 0 && self.kernel.is_none());
        }
        let forwards = Vec::from_iter(self.forwards.iter().copied().map(Into::into));
        add_user_network(launch, self.network, &forwards)?;
        for (name, contents) in &self.certificates {
            launch.fw_cfg(&format!("opt/nestedsgx/certs/{name}"), contents)?;
        }
        Ok(())
    }
}

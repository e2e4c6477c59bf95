//! The guest's kernel, and the devices through which it reaches the host.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use nestedsgx_link::{ROOT_TAG, writable_tag};

use super::Machine;
use super::launch::{Launch, with_path};

/// `nosgx` keeps Linux's own SGX driver off the EPC, and `panic=-1` ends the VM on a panic.
const ALWAYS: &str = "nosgx console=ttyS0 panic=-1";
/// QEMU's software processor has no XSAVES. The PCI options spare tens of thousands of port
/// accesses, and Linux's timed check of its timer fails on a starved vCPU.
const WITHOUT_KVM: &str = "noxsaves pci=lastbus=0,noearly no_timer_check";
/// Nobody watches our own kernel's console, and it is slow. Unlike `quiet`, `loglevel=4` leaves
/// the line by which Linux's EFI stub shows that OVMF has started it. Nothing in that
/// guest needs OVMF once Linux runs.
const FOR_A_PROGRAM: [&str; 2] = ["loglevel=4", "efi=noruntime"];
/// Linux keeps 2,048 bytes, and OVMF adds a few of its own.
const MAX_COMMAND_LINE: usize = 2000;

/// An SNP guest accepts only modern devices that use its bounce buffer.
pub(super) const VIRTIO: &str = "iommu_platform=on,disable-legacy=on";

/// One parameter for the kernel, which cannot split into several or swallow its neighbours.
#[derive(Clone, Debug)]
pub struct KernelArg(String);

impl FromStr for KernelArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'"');
        if is_plain && !matches!(text, "" | "--") {
            Ok(Self(text.to_owned()))
        } else {
            Err("expected one parameter, in ASCII, without spaces or quotes")
        }
    }
}

/// A Linux guest.
pub struct Linux {
    /// The kernel.
    pub kernel: PathBuf,
    /// The initramfs, whose init speaks [`nestedsgx_link`].
    pub initramfs: PathBuf,
    /// What to add to the kernel's command line.
    pub arguments: Vec<KernelArg>,
    /// The folders that QEMU lets the guest change. It refuses writes to all others, whatever
    /// the guest mounts.
    pub writable: Vec<PathBuf>,
    /// Whether the guest can open connections.
    pub network: bool,
    /// Whether init loads Linux's own driver for the SNP firmware.
    pub sev_guest: bool,
    /// The names and contents of the files in the guest's folder of certificates.
    pub certificates: Vec<(String, Vec<u8>)>,
}

impl Linux {
    /// Each writable folder takes one of the PCI bus's slots.
    pub const MAX_WRITABLE: usize = 24;

    /// Adds the guest to `launch`, and returns the host's end of the link to its init.
    pub fn add_to(&self, machine: &Machine, launch: &mut Launch) -> Result<UnixStream> {
        let command_line = command_line(machine, &FOR_A_PROGRAM, &self.arguments)?;
        launch
            .option("-kernel", &self.kernel)
            .option("-initrd", &self.initramfs)
            .option("-append", command_line);

        share(launch, ROOT_TAG, Path::new("/"), "readonly=on");
        for (index, folder) in self.writable.iter().enumerate() {
            share(launch, &writable_tag(index), folder, "readonly=off");
        }
        if self.network {
            add_network(launch, "");
        }

        let link = launch.socket("link")?;
        launch
            .option("-device", format!("virtio-serial-pci,max_ports=2,{VIRTIO}"))
            .option("-device", "virtserialport,chardev=link");
        Ok(link)
    }
}

/// What every kernel needs on `machine`, then `ours`, and last the user's, which win.
pub(super) fn command_line(
    machine: &Machine,
    ours: &[&str],
    users: &[KernelArg],
) -> Result<String> {
    let mut words = vec![ALWAYS];
    words.extend((!machine.uses_kvm()).then_some(WITHOUT_KVM));
    words.extend(ours);
    words.extend(users.iter().map(|argument| argument.0.as_str()));
    let line = words.join(" ");
    ensure!(
        line.len() <= MAX_COMMAND_LINE,
        "the kernel's command line is longer than {MAX_COMMAND_LINE} bytes"
    );
    Ok(line)
}

/// Adds a card on QEMU's user-mode network. Each of `properties` starts with a comma.
pub(super) fn add_network(launch: &mut Launch, properties: &str) {
    launch
        .option("-netdev", format!("user,id=network,ipv6=off{properties}"))
        .option(
            "-device",
            format!("virtio-net-pci,netdev=network,romfile=,{VIRTIO}"),
        );
}

fn share(launch: &mut Launch, tag: &str, folder: &Path, access: &str) {
    let backend = format!("local,id={tag},security_model=none,multidevs=remap,{access},path=");
    launch.option("-fsdev", with_path(&backend, folder)).option(
        "-device",
        format!("virtio-9p-pci,fsdev={tag},mount_tag={tag},{VIRTIO}"),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_argument_is_exactly_one_parameter() {
        assert!("dyndbg=+p,x;$y".parse::<KernelArg>().is_ok());
        for text in ["", "--", "a b", "a\tb", "a\nb", "a=\"b", "a\u{a0}b"] {
            assert!(text.parse::<KernelArg>().is_err(), "{text:?}");
        }
    }
}

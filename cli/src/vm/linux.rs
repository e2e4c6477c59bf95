//! The guest's kernel, and the devices through which it reaches the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;
use std::thread;

use anyhow::{Context, Result, ensure};
use nestedsgx_files::Server;
use nestedsgx_link::kept::INIT_ARGUMENT;
use nestedsgx_link::{FILES_PORT, LINK_PORT, LOCK_ARGUMENT, Sgx, System, TPM_ARGUMENT};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::Machine;
use super::launch::Launch;

/// `nosgx` keeps Linux's own SGX driver off the EPC, and `panic=-1` ends the VM on a panic.
const ALWAYS: &str = "nosgx console=ttyS0 panic=-1";
/// On some QEMUs the emulator must advertise XSAVES, which they lack. The PCI options spare tens of
/// thousands of port accesses, and Linux's timed check of its timer fails on a starved vCPU.
const WITHOUT_KVM: &str = "noxsaves pci=lastbus=0,noearly no_timer_check";
/// Nobody watches our own kernel's console, and it is slow. Unlike `quiet`, `loglevel=4` leaves
/// the line by which Linux's EFI stub shows that OVMF has started it. Nothing in that
/// guest needs OVMF once Linux runs. Without OVMF's map of memory, Linux 6.12 would read the SMBIOS
/// table for sysfs as shared memory. The host would get that page, and the kernel could not be locked.
const FOR_A_PROGRAM: [&str; 3] = ["loglevel=4", "efi=noruntime", "initcall_blacklist=dmi_init"];
/// XSAVEC and its XRSTOR are exits on the emulator, which would double the time of a context switch.
/// Programs still find XSAVEC in CPUID. The parameter taints the kernel, so only ours gets it.
const FOR_A_PROGRAM_WITHOUT_KVM: &str = "clearcpuid=xsavec";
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
    /// The folders that the guest may change. The host refuses writes to all others, whatever the
    /// guest mounts.
    pub writable: Vec<PathBuf>,
    /// Whether the guest can open connections.
    pub network: bool,
    /// Whether init loads Linux's own driver for the SNP firmware.
    pub sev_guest: bool,
    /// The names and contents of the files in the guest's folder of certificates.
    pub certificates: Vec<(String, Vec<u8>)>,
}

impl Linux {
    /// Each writable folder is a mount in the guest, and a comparison for each of its requests.
    pub const MAX_WRITABLE: usize = 256;

    /// Adds the guest to `launch`, and returns the host's end of the link to its init.
    pub fn add_to(&self, machine: &Machine, launch: &mut Launch) -> Result<UnixStream> {
        Ok(self.add_with(false, machine, launch)?.0)
    }

    /// Like [`Self::add_to`], for a guest that stays up. Also returns the server of its files.
    pub(crate) fn add_to_stay_up(
        &self,
        machine: &Machine,
        launch: &mut Launch,
    ) -> Result<(UnixStream, Server)> {
        self.add_with(true, machine, launch)
    }

    /// The user's arguments, and those that a `resident` launch, a `tpm` and a `lock` add.
    pub(crate) fn arguments(
        users: &[KernelArg],
        resident: bool,
        tpm: bool,
        lock: bool,
    ) -> Vec<KernelArg> {
        // The first release's monitor ignores the request, so the driver checks it.
        let check = resident.then(|| KernelArg("nestedsgx.expect_resident=1".into()));
        let driver = tpm.then(|| KernelArg(TPM_ARGUMENT.into()));
        let lock = lock.then(|| KernelArg(LOCK_ARGUMENT.into()));
        let ours = [check, driver, lock].into_iter().flatten();
        users.iter().cloned().chain(ours).collect()
    }

    /// The command line of our own kernel.
    pub(crate) fn command_line(
        uses_kvm: bool,
        stays_up: bool,
        arguments: &[KernelArg],
    ) -> Result<String> {
        let mut parameters = FOR_A_PROGRAM.to_vec();
        parameters.extend(stays_up.then_some(INIT_ARGUMENT));
        parameters.extend((!uses_kvm).then_some(FOR_A_PROGRAM_WITHOUT_KVM));
        command_line(uses_kvm, &parameters, arguments)
    }

    fn add_with(
        &self,
        stays_up: bool,
        machine: &Machine,
        launch: &mut Launch,
    ) -> Result<(UnixStream, Server)> {
        let command_line = Self::command_line(machine.uses_kvm(), stays_up, &self.arguments)?;
        launch
            .option("-kernel", &self.kernel)
            .option("-initrd", &self.initramfs)
            .option("-append", command_line);
        if self.network {
            add_network(launch, "");
        }
        launch.option("-device", format!("virtio-serial-pci,max_ports=3,{VIRTIO}"));
        let link = add_port(launch, "link", LINK_PORT)?;
        let files = self.serve_files(add_port(launch, "files", FILES_PORT)?)?;
        Ok((link, files))
    }

    /// Serves the host's files in the background, until QEMU closes `port`.
    fn serve_files(&self, port: UnixStream) -> Result<Server> {
        // Each file that the guest has open takes a descriptor, as does each forwarded connection.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).context("cannot raise the limit on open files")?;

        let server = Server::new().context("cannot share files; that needs Linux 5.6 or later")?;
        let (serving, grant) = (server.clone(), server.grant(self.writable.clone()));
        thread::spawn(move || {
            let _grant = grant;
            serving.serve(&port, &port)
        });
        Ok(server)
    }

    /// What the guest's init is told about it.
    pub(crate) fn into_system(self, sgx: Option<Sgx>) -> System {
        let host = rustix::system::uname();
        System {
            hostname: OsStr::from_bytes(host.nodename().to_bytes()).to_owned(),
            writable: self.writable.into_iter().map(Into::into).collect(),
            sgx,
            network: self.network,
            sev_guest: self.sev_guest,
            certificates: self.certificates,
        }
    }
}

fn add_port(launch: &mut Launch, id: &str, number: u8) -> Result<UnixStream> {
    let ours = launch.socket(id)?;
    launch.option(
        "-device",
        format!("virtserialport,nr={number},chardev={id}"),
    );
    Ok(ours)
}

/// What every kernel needs with or without KVM, then `ours`, and last the user's, which win.
pub(crate) fn command_line(uses_kvm: bool, ours: &[&str], users: &[KernelArg]) -> Result<String> {
    let mut words = vec![ALWAYS];
    words.extend((!uses_kvm).then_some(WITHOUT_KVM));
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

//! The questions that the checks ask of a machine.

use std::arch::x86_64::{__cpuid_count, CpuidResult};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use nestedsgx_client::{Certificates, Device, Status};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use crate::Installation;
use crate::image::{Image, VmsaPlace};
use crate::version::major_and_minor;

/// What a QEMU says of itself.
#[derive(Clone)]
pub struct QemuHelp {
    pub version: (u32, u32),
    /// Its lists of options, objects and devices.
    pub lists: String,
}

/// A machine, real or made up.
pub trait Probe {
    /// A file of /proc or /sys, without the end of its last line.
    fn read(&self, path: &str) -> Option<String>;
    /// Whether the device opens for reading and writing.
    fn open(&self, device: &str) -> io::Result<()>;
    /// Subleaf 0 of a leaf of CPUID; zeros if there is no such leaf.
    fn cpuid(&self, leaf: u32) -> CpuidResult;
    /// The SEV features that KVM lets a VMSA have.
    fn vmsa_features(&self) -> io::Result<u64>;
    /// The QEMU that `run` would start.
    fn qemu(&self) -> Result<QemuHelp>;
    /// The installed image, and where it has its VMSA if a real host can launch it.
    fn image(&self) -> Result<(PathBuf, VmsaPlace)>;
    /// Whether all else that `run` boots on the emulator is installed.
    fn parts(&self) -> Result<()>;
    /// The names of the files that quotes take their certificates from.
    fn certificates(&self) -> io::Result<Vec<String>>;
    /// What the driver says of itself and of the monitor.
    fn status(&self) -> io::Result<Status>;

    /// A field of the first processor in /proc/cpuinfo.
    fn cpuinfo(&self, field: &str) -> String {
        let text = self.read("/proc/cpuinfo").unwrap_or_default();
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        let found = fields.find(|(name, _)| name.trim() == field);
        found.map_or("", |(_, value)| value.trim()).to_owned()
    }

    /// The running kernel's release, and its first two numbers.
    fn kernel(&self) -> (String, (u32, u32)) {
        let release = self.read("/proc/sys/kernel/osrelease").unwrap_or_default();
        let version = major_and_minor(&release).unwrap_or_default();
        (release, version)
    }
}

/// The machine that this command runs on.
pub struct ThisMachine<'a>(pub &'a Installation);

impl Probe for ThisMachine<'_> {
    fn read(&self, path: &str) -> Option<String> {
        Some(fs::read_to_string(path).ok()?.trim_end().to_owned())
    }

    fn open(&self, device: &str) -> io::Result<()> {
        open(device).map(drop)
    }

    fn cpuid(&self, leaf: u32) -> CpuidResult {
        // Intel's processors answer a leaf that they lack with their highest one.
        if leaf <= __cpuid_count(leaf & 1 << 31, 0).eax {
            __cpuid_count(leaf, 0)
        } else {
            let [eax, ebx, ecx, edx] = [0; 4];
            CpuidResult { eax, ebx, ecx, edx }
        }
    }

    fn vmsa_features(&self) -> io::Result<u64> {
        /// Linux's `struct kvm_device_attr`.
        #[repr(C)]
        struct Attribute {
            flags: u32,
            group: u32,
            attr: u64,
            addr: *mut u64,
        }
        const KVM_GET_DEVICE_ATTR: Opcode = opcode::write::<Attribute>(0xAE, 0xE2);
        const KVM_X86_GRP_SEV: u32 = 1;
        const KVM_X86_SEV_VMSA_FEATURES: u64 = 0;

        let (kvm, mut features) = (open("/dev/kvm")?, 0);
        let attribute = Attribute {
            flags: 0,
            group: KVM_X86_GRP_SEV,
            attr: KVM_X86_SEV_VMSA_FEATURES,
            addr: &raw mut features,
        };
        // SAFETY: The request reads an `Attribute`, and for this one writes a `u64` to `addr`.
        unsafe { ioctl(kvm, Setter::<KVM_GET_DEVICE_ATTR, _>::new(attribute)) }?;
        Ok(features)
    }

    fn qemu(&self) -> Result<QemuHelp> {
        let qemu = self.0.qemu()?;
        Ok(QemuHelp {
            version: qemu.version(),
            lists: qemu.help()?,
        })
    }

    fn image(&self) -> Result<(PathBuf, VmsaPlace)> {
        let path = self.0.image()?;
        let place = Image::open(&path)?.check_for_kvm()?;
        Ok((path, place))
    }

    fn parts(&self) -> Result<()> {
        let parts = [
            self.0.image(),
            self.0.emulator(),
            self.0.kernel(),
            self.0.initramfs(),
        ];
        parts.into_iter().try_for_each(|part| part.map(drop))?;
        self.0.sgx().map(drop)
    }

    fn certificates(&self) -> io::Result<Vec<String>> {
        let files = Certificates::configured().files()?;
        let names = files.iter().filter_map(|file| file.file_name());
        Ok(names.map(|name| name.display().to_string()).collect())
    }

    fn status(&self) -> io::Result<Status> {
        Device::open()?.status()
    }
}

fn open(device: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(device)
}

//! The files that come with the command.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nestedsgx_link::Sgx;

use crate::search;
use crate::vm::Qemu;

pub(crate) const ENTRY_LIBRARY: &str = "libnestedsgx_entry.so";
pub(crate) const FORTANIX_LIBRARY: &str = "libnestedsgx_fortanix.so";
const QEMU: &str = "qemu-system-x86_64";

/// Some programs open Intel's libraries by the names that are meant for the linker.
const LIBRARIES: [&str; 8] = [
    ENTRY_LIBRARY,
    FORTANIX_LIBRARY,
    "libdcap_quoteprov.so",
    "libsgx_capable.so",
    "libsgx_dcap_ql.so.1",
    "libsgx_dcap_ql.so",
    "libsgx_dcap_quoteverify.so.1",
    "libsgx_dcap_quoteverify.so",
];

/// The folder `PREFIX/lib/nestedsgx`, which goes with `PREFIX/bin/nestedsgx`.
pub struct Installation {
    folder: PathBuf,
}

impl Installation {
    /// The installation under `prefix`, such as the checkout's `build`.
    pub fn at(prefix: &Path) -> Self {
        Self {
            folder: prefix.join("lib/nestedsgx"),
        }
    }

    /// The installation that the running command belongs to.
    pub fn of_this_command() -> Result<Self> {
        let command = env::current_exe().context("cannot tell where this command is")?;
        Ok(Self::at(
            command.ancestors().nth(2).unwrap_or(Path::new("/")),
        ))
    }

    /// The QEMU that `NESTEDSGX_QEMU` names, or else the installation's. The packages and the
    /// tarball have none, and use the one in `PATH`.
    pub fn qemu(&self) -> Result<Qemu> {
        if let Some(path) = env::var_os("NESTEDSGX_QEMU").filter(|path| !path.is_empty()) {
            return Qemu::probe(path.into()).context("check NESTEDSGX_QEMU");
        }
        if self.folder.join(QEMU).symlink_metadata().is_ok() {
            return Qemu::probe(self.file("QEMU", QEMU)?);
        }
        Qemu::probe(search::host_program(QEMU).with_context(|| {
            format!("{QEMU} is not found in PATH; install QEMU, or name it in NESTEDSGX_QEMU")
        })?)
    }

    /// The emulator's ROM.
    pub fn emulator(&self) -> Result<PathBuf> {
        self.file("the SNP emulator", "snp-emulator.rom")
    }

    /// The IGVM file with the monitor and OVMF.
    pub fn image(&self) -> Result<PathBuf> {
        self.file("the monitor's image", "nestedsgx.igvm")
    }

    /// The IGVM file that has the vTPM as well.
    pub fn tpm_image(&self) -> Result<PathBuf> {
        self.file("the image with the TPM", "nestedsgx-tpm.igvm")
    }

    /// The guest's kernel.
    pub fn kernel(&self) -> Result<PathBuf> {
        self.file("the guest's kernel", "vmlinuz")
    }

    /// The guest's init and its modules.
    pub fn initramfs(&self) -> Result<PathBuf> {
        self.file("the guest's initramfs", "initramfs.cpio")
    }

    /// The SGX driver for that kernel.
    pub fn driver(&self) -> Result<PathBuf> {
        self.file("the SGX driver", "nestedsgx.ko")
    }

    /// Another of our modules for that kernel, such as `nestedsgx_log`.
    pub fn module(&self, name: &str) -> Result<PathBuf> {
        self.file("a module", &format!("{name}.ko"))
    }

    /// The driver, and the service and libraries that stand in for Intel's.
    pub fn sgx(&self) -> Result<Sgx> {
        let library = |name| Ok(self.file("a library", &format!("sdk/{name}"))?.into());
        Ok(Sgx {
            driver: self.driver()?.into(),
            aesm: self.file("the AESM service", "nestedsgx-aesm")?.into(),
            libraries: LIBRARIES.into_iter().map(library).collect::<Result<_>>()?,
        })
    }

    /// The project that `new` copies.
    pub fn template(&self) -> Result<PathBuf> {
        let prefix = self
            .folder
            .ancestors()
            .nth(2)
            .expect("`at` has added two parts");
        let path = prefix.join("share/nestedsgx/template");
        ensure!(
            path.is_dir(),
            "the template is missing from {path:?}; run `make` to build it, or install nestedsgx-host"
        );
        Ok(path)
    }

    fn file(&self, what: &str, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        ensure!(
            path.is_file(),
            "{what} is missing from {path:?}; run `make` to build it, or install nestedsgx-host"
        );
        Ok(path)
    }
}

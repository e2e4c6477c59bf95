//! `plain-run PROGRAM ARGUMENT...`: like `nestedsgx run --root`, with the same OVMF, kernel,
//! devices and initramfs, but on plain QEMU: no emulator, no monitor and no driver.

use std::env;
use std::process::ExitCode;

use anyhow::{Result, bail};
use nestedsgx::Installation;
use nestedsgx::session::{self, Ending, Session};
use nestedsgx::vm::{Backend, Linux, Machine};
use system_tests::build;

fn main() -> Result<ExitCode> {
    let command: Vec<_> = env::args_os().skip(1).collect();
    let installation = Installation::at(&build(""));
    let backend = Backend::Plain {
        ovmf: build("tests/OVMF.fd"),
    };
    let memory = Machine::memory_for(None, Machine::DEFAULT_EPC)?;
    let session = Session {
        machine: Machine::new(installation.qemu()?, backend, Machine::DEFAULT_CPUS, memory)?,
        linux: Linux {
            kernel: installation.kernel()?,
            initramfs: installation.initramfs()?,
            arguments: Vec::new(),
            writable: vec![env::current_dir()?],
            network: false,
            sev_guest: false,
            certificates: Vec::new(),
        },
        sgx: None,
        program: session::program(&command, Default::default())?,
        listeners: Vec::new(),
        timeout: None,
        boot_log: None,
    };
    match session.run()?.ending? {
        Ending::Exited(exit) => Ok(exit.status.into()),
        ending => bail!("{ending:?}"),
    }
}

//! Packs the monitor and OVMF, the guest's UEFI firmware, into one IGVM (Independent Guest Virtual
//! Machine) file. That file tells QEMU which pages and registers to launch the VM with, and so
//! determines the launch measurement.

mod image;
mod loader;
mod ovmf;
mod program;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use snp::vmsa::LAUNCH_VMSA_ADDRESS;
use svsm_core::image::VMSA_IN_RAM;

/// Packs the monitor and OVMF into an IGVM file.
#[derive(Parser)]
struct Options {
    /// The code that runs at VMPL0, as an ELF file
    monitor: PathBuf,
    /// The OVMF that it starts at VMPL2
    #[arg(long, value_name = "FILE")]
    ovmf: Option<PathBuf>,
    /// OVMF's version, to record in the image
    #[arg(long, value_name = "TEXT", default_value = "unknown")]
    ovmf_version: String,
    /// The program for the monitor's compartment, as an ELF file
    #[arg(long, value_name = "FILE", requires = "ovmf")]
    program: Option<PathBuf>,
    /// How many ticks of 4 ms that program may take over one reply
    #[arg(long, value_name = "N", default_value_t = 30_000)]
    program_ticks: u64,
    /// A line for each library in that program, with its version and licence, to record in the image
    #[arg(long, value_name = "FILE", requires = "program")]
    components: Option<PathBuf>,
    /// The UEFI program that OVMF starts in place of QEMU's kernel. The compartment gets its digest
    #[arg(long, value_name = "FILE", requires = "program")]
    kernel_loader: Option<PathBuf>,
    /// Put the first VMSA in guest RAM, as newer hosts want it and older ones refuse
    #[arg(long)]
    vmsa_in_ram: bool,
    /// The IGVM file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn pack_program(path: &Path, options: &Options, ovmf: &mut ovmf::Ovmf) -> Result<program::Packed> {
    let (mut file, mut for_ovmf) = (read(path)?, Vec::new());
    if let Some(path) = &options.kernel_loader {
        let loader = loader::Loader(read(path)?);
        loader.introduce_to(&mut file)?;
        for_ovmf = loader.add_to(ovmf)?;
    }
    let components = options.components.as_deref().map(read).transpose()?;
    let components =
        String::from_utf8(components.unwrap_or_default()).context("--components is not text")?;
    program::Packed::new(&file, options.program_ticks, &components, &for_ovmf)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let ovmf = options.ovmf.as_deref().map(|path| {
        ovmf::Ovmf::parse(read(path)?, &options.ovmf_version)
            .with_context(|| format!("{} cannot run under the monitor", path.display()))
    });
    let mut ovmf = ovmf.transpose()?;
    let program = options
        .program
        .as_deref()
        .zip(ovmf.as_mut())
        .map(|(path, ovmf)| {
            pack_program(path, &options, ovmf)
                .with_context(|| format!("{} cannot run in a compartment", path.display()))
        });
    let vmsa = match options.vmsa_in_ram {
        true => VMSA_IN_RAM,
        false => LAUNCH_VMSA_ADDRESS,
    };
    let igvm = image::build(&read(&options.monitor)?, ovmf, program.transpose()?, vmsa)?;
    fs::write(&options.output, igvm)
        .with_context(|| format!("cannot write {}", options.output.display()))
}

//! The options of `run` that choose the host and its image, and the machine that they describe.

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nestedsgx_client::Certificates;
use nestedsgx_verifier::FamilyId;
use snp::tcb::TcbVersion;
use snp_firmware::Chip;
use snp_misbehaviour::Misbehaviour;

use super::Options;
use crate::doctor::{self, ThisMachine};
use crate::image::{self, Identity, Image};
use crate::report::report;
use crate::state::State;
use crate::vm::{Backend, Blob, CpuModel, Machine, Qemu};
use crate::{Installation, Size};

const EMULATOR: &str = "For the emulator only";

/// What runs the confidential VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    /// The SNP emulator, on any machine; it gives no confidentiality
    Emulator,
    /// SEV-SNP hardware, under KVM with planes
    Kvm,
}

#[derive(clap::Args)]
pub struct HostArgs {
    /// What runs the VM
    #[arg(long, default_value = "emulator")]
    host: Host,
    /// Boot this IGVM image, as it is, in place of the one that was built with the command
    #[arg(long, value_name = "FILE")]
    pub image: Option<PathBuf>,
    /// With --host kvm, QEMU's processor model, such as EPYC-Genoa or host,-la57 [default: EPYC-v4]
    #[arg(long, value_name = "MODEL[,PROPERTY...]")]
    cpu_model: Option<CpuModel>,
    /// Keep the emulated chip and a development ID key here, so that sealed data outlasts the run
    #[arg(help_heading = EMULATOR, long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The security version in the development signature [default: 0]
    #[arg(help_heading = EMULATOR, long, value_name = "N", requires = "state", conflicts_with = "image")]
    guest_svn: Option<u32>,
    /// The emulated chip's firmware versions [default: 4,0,24,219]
    #[arg(help_heading = EMULATOR, long, value_name = "BOOTLOADER,TEE,SNP,MICROCODE", value_parser = parse_tcb)]
    tcb: Option<TcbVersion>,
    /// Throttle every Nth request to the SNP firmware, starting with the first; at least 2
    #[arg(help_heading = EMULATOR, long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    throttle: Option<u32>,
    /// Make the emulated host hostile in this way, such as late-ticks (repeatable)
    #[arg(help_heading = EMULATOR, long, value_name = "WAY")]
    misbehave: Vec<Misbehaviour>,
    /// Write the emulator's counters to this file, as JSON
    #[arg(help_heading = EMULATOR, long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Let the emulator count each level's instructions; the guest gets one vCPU and a false clock
    #[arg(help_heading = EMULATOR, long, conflicts_with = "cpus")]
    pub count_instructions: bool,
    /// Give the boot vCPU APIC ID 0, as COCONUT-SVSM needs; all vCPUs then share one thread
    #[arg(help_heading = EMULATOR, long)]
    apic_id_zero: bool,
}

/// The names and contents of the chip's certificates.
type Chain = Vec<(String, Blob)>;

impl HostArgs {
    /// Whether the chip is emulated, and no folder has been named to keep it in.
    pub fn lacks_state(&self) -> bool {
        self.host == Host::Emulator && self.state.is_none()
    }

    /// Refuses what only the other host can do, before anything is read.
    pub fn check(&self) -> Result<()> {
        const SIGN: &str = ": a real chip keeps its own secret. Sign the image elsewhere with \
            `nestedsgx sign`, and name it with --image";
        ensure!(
            self.cpu_model.is_none() || self.host == Host::Kvm,
            "--cpu-model is for --host kvm: the emulator has only QEMU's software processor"
        );
        let options = [
            ("--state", self.state.is_some(), SIGN),
            ("--tcb", self.tcb.is_some(), ""),
            ("--throttle", self.throttle.is_some(), ""),
            ("--misbehave", !self.misbehave.is_empty(), ""),
            ("--stats", self.stats.is_some(), ""),
            ("--count-instructions", self.count_instructions, ""),
            ("--apic-id-zero", self.apic_id_zero, ""),
        ];
        match options.iter().find(|(_, is_given, _)| *is_given) {
            Some((name, _, why)) if self.host == Host::Kvm => {
                bail!("{name} is for the emulator, not for --host kvm{why}")
            }
            _ => Ok(()),
        }
    }
}

/// Describes the machine. For --print-command, that needs no KVM and writes nothing.
pub fn prepare(
    args: &Options,
    installation: &Installation,
    memory: Size,
) -> Result<(Machine, Chain)> {
    let image = args.image(installation)?;
    let bytes = read_image(&image)?;
    if args.tpm && args.host.image.is_some() {
        let parsed = Image::parse(&bytes).with_context(|| format!("{image:?}"))?;
        parsed.require_tpm(&image)?;
    }
    let qemu = installation.qemu()?;
    let (backend, chain) = match args.host.host {
        Host::Emulator => emulator(args, installation.emulator()?, &image, bytes)?,
        Host::Kvm => kvm(args, installation, &qemu, &image, &bytes)?,
    };
    let machine = if args.host.count_instructions {
        Machine::counting_instructions(qemu, backend, memory)?
    } else {
        Machine::new(qemu, backend, args.cpus, memory)?
    };
    let machine = machine
        .with_resident(args.resident)
        .with_apic_id_zero(args.host.apic_id_zero)
        .with_cpu_model(args.host.cpu_model.clone().unwrap_or_default());
    Ok((machine, chain))
}

fn emulator(
    args: &Options,
    rom: PathBuf,
    path: &Path,
    mut image: Vec<u8>,
) -> Result<(Backend, Chain)> {
    let host = &args.host;
    let backend = |image, chip| Backend::Emulator {
        rom,
        image,
        epc: args.epc,
        chip,
        throttle: host.throttle,
        misbehave: host.misbehave.clone(),
    };
    if args.print_command {
        if host.state.is_some() || host.tcb.is_some() {
            report("the chip and the signature pass through memory, so this command has neither");
        }
        return Ok((backend(Blob::File(path::absolute(path)?), None), Vec::new()));
    }

    let state = (host.state.as_deref()).map_or_else(State::throwaway, State::open)?;
    let chip = state.certify(host.tcb.unwrap_or(Chip::DEFAULT_TCB))?;
    if host.image.is_none()
        && let Some(key) = &state.id_key
    {
        let identity = Identity {
            family_id: FamilyId::DEFAULT,
            guest_svn: host.guest_svn.unwrap_or(0),
        };
        image = Image::parse(&image)?.sign(key, identity)?;
    }
    let chain = (chip.certificates.into_iter()).map(|(name, der)| (name, der.into()));
    Ok((backend(image.into(), Some(chip.file)), chain.collect()))
}

/// It reads the image and certificates, and no key of any kind.
fn kvm(
    args: &Options,
    installation: &Installation,
    qemu: &Qemu,
    path: &Path,
    image: &[u8],
) -> Result<(Backend, Chain)> {
    let cannot_launch = || format!("KVM cannot launch {path:?}");
    let image = Image::parse(image).with_context(cannot_launch)?;
    let vmsa = image.check_for_kvm().with_context(cannot_launch)?;
    let this_machine = ThisMachine(installation);
    if !args.print_command {
        doctor::kvm::require(&this_machine)?;
        let name = if args.tpm {
            "nestedsgx-tpm"
        } else {
            "nestedsgx"
        };
        if let Some(misfit) = doctor::kvm::misfit(vmsa, name, qemu.version(), &this_machine) {
            report(format_args!("warning: {}", misfit.sentence()));
        }
    }

    let mut chain = Vec::new();
    for file in Certificates::configured().files()? {
        let name = file.file_name().unwrap_or_default().display().to_string();
        chain.push((name, Blob::File(path::absolute(file)?)));
    }
    let backend = Backend::Kvm {
        image: path::absolute(path)?,
        policy: image.policy(),
        epc: args.epc,
        c_bit: doctor::kvm::c_bit(&this_machine),
    };
    Ok((backend, chain))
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

/// Catches the wrong kind of file before QEMU starts. The emulator checks the rest itself.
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

//! The machine that QEMU gives the SNP emulator, or the image itself under KVM.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use snp_misbehaviour::Misbehaviour;
use zeroize::Zeroizing;

use super::launch::{Blob, Launch, Wiring, with_path};
use super::log::Source;
use super::{CpuModel, Qemu};
use crate::size::{LARGE_PAGE, Size};

const CHIPSET: &str = "q35,smm=off,i8042=off,sata=off,smbus=off,max-ram-below-4g=2G";
/// Where the monitor reads the size of its EPC, on every host.
const EPC_SIZE: &str = "opt/nestedsgx/epc-size";
/// Where it reads whether its enclaves are to be resident.
const RESIDENT: &str = "opt/nestedsgx/resident";

const MAX_EMULATED_CPUS: u8 = 16;
const DEFAULT_MEMORY: Size = Size::mib(1024);
const MAX_MEMORY: Size = Size::mib(1 << 20);
/// What Linux needs for itself, its bounce buffer and a small program.
const MIN_LINUX_MEMORY: Size = Size::mib(384);

// What the monitor and the emulator take together: a fixed part, and thousandths of all memory.
const FIXED_OVERHEAD: Size = Size::mib(16 + 32);
const OVERHEAD_PER_MILLE: u64 = 1 + 20;

/// What QEMU starts, and on what.
pub enum Backend {
    /// The SNP emulator, which launches `image` as a confidential VM.
    Emulator {
        /// The emulator.
        rom: PathBuf,
        /// An IGVM file.
        image: Blob,
        /// The EPC that the monitor is asked to set aside.
        epc: Size,
        /// A [`snp_firmware::Chip`] and its certificate table. Without one, the emulator makes a
        /// chip that nobody has certified.
        chip: Option<Zeroizing<Vec<u8>>>,
        /// The host throttles one in this many requests to the SNP firmware.
        throttle: Option<u32>,
        /// The ways in which the host misbehaves.
        misbehave: Vec<Misbehaviour>,
    },
    /// The image itself, as an SEV-SNP guest of KVM with planes.
    Kvm {
        /// An IGVM file.
        image: PathBuf,
        /// The guest policy that it asks for.
        policy: u64,
        /// The EPC that the monitor is asked to set aside.
        epc: Size,
        /// The position of the host's C-bit.
        c_bit: u32,
    },
    /// OVMF alone, with neither SNP nor SGX: the baseline of the boot benchmark.
    Plain {
        /// OVMF's image.
        ovmf: PathBuf,
    },
}

/// A machine with a backend, a serial console and no other device.
pub struct Machine {
    qemu: Qemu,
    backend: Backend,
    cpus: u8,
    memory: Size,
    counts_instructions: bool,
    apic_id_zero: bool,
    cpu_model: CpuModel,
    resident: bool,
}

impl Machine {
    /// The number of vCPUs unless the user says otherwise.
    pub const DEFAULT_CPUS: u8 = 2;
    /// The size of the EPC unless the user says otherwise.
    pub const DEFAULT_EPC: Size = Size::mib(128);

    /// Describes a machine. For one that is to run Linux, [`Self::memory_for`] gives `memory`.
    pub fn new(qemu: Qemu, backend: Backend, cpus: u8, memory: Size) -> Result<Self> {
        let most = match backend {
            Backend::Kvm { .. } => u8::MAX,
            Backend::Emulator { .. } | Backend::Plain { .. } => MAX_EMULATED_CPUS,
        };
        ensure!(
            (1..=most).contains(&cpus),
            "--cpus must be from 1 to {most}"
        );
        Ok(Self {
            qemu,
            backend,
            cpus,
            memory,
            counts_instructions: false,
            apic_id_zero: false,
            cpu_model: CpuModel::default(),
            resident: false,
        })
    }

    /// Like [`Self::new`], for a machine whose clocks advance by a nanosecond per instruction.
    /// It has one vCPU, since all would share those clocks.
    pub fn counting_instructions(qemu: Qemu, backend: Backend, memory: Size) -> Result<Self> {
        Ok(Self {
            counts_instructions: true,
            ..Self::new(qemu, backend, 1, memory)?
        })
    }

    /// With `wanted`, the emulator's boot vCPU has APIC ID 0 and not 1, and all share one thread.
    pub fn with_apic_id_zero(self, wanted: bool) -> Self {
        Self {
            apic_id_zero: wanted,
            ..self
        }
    }

    /// Gives a guest of KVM this processor. The other backends have only their own.
    pub fn with_cpu_model(self, cpu_model: CpuModel) -> Self {
        Self { cpu_model, ..self }
    }

    /// With `resident`, the monitor keeps the page faults of all enclaves from the guest.
    pub fn with_resident(self, resident: bool) -> Self {
        Self { resident, ..self }
    }

    /// Checks that `memory` has room for `epc` and Linux. If none is given, chooses the default,
    /// or enough more that a large EPC takes nothing from Linux.
    pub fn memory_for(memory: Option<Size>, epc: Size) -> Result<Size> {
        epc.check_large_pages("--epc", MAX_MEMORY)?;
        let Some(memory) = memory else {
            let usual = DEFAULT_MEMORY.0 - overhead(DEFAULT_MEMORY) - Self::DEFAULT_EPC.0;
            return Ok(least_memory(Size(usual), epc).max(DEFAULT_MEMORY));
        };
        memory.check_large_pages("--memory", MAX_MEMORY)?;
        let least = least_memory(MIN_LINUX_MEMORY, epc);
        ensure!(
            memory >= least,
            "--memory {memory} leaves Linux under {MIN_LINUX_MEMORY} beside an EPC of {epc}; give at least {least}"
        );
        Ok(memory)
    }

    /// Whether the processor is real.
    pub fn uses_kvm(&self) -> bool {
        matches!(self.backend, Backend::Kvm { .. })
    }

    /// The command that starts the machine, with all its output for this process.
    pub fn launch(&self) -> Result<Launch> {
        self.launch_with(Wiring::Captured)
    }

    /// The command that starts the machine.
    pub fn launch_with(&self, wiring: Wiring) -> Result<Launch> {
        let mut launch = Launch::new(&self.qemu, wiring);
        let memory = format!("{}M", self.memory.0 >> 20);
        launch
            .option("-name", "nestedsgx,debug-threads=on")
            .option("-m", &memory)
            .log("console", Source::Console)?
            .option("-serial", "chardev:console");
        if self.resident {
            launch.fw_cfg_text(RESIDENT, 1);
        }

        match &self.backend {
            Backend::Emulator {
                rom,
                image,
                epc,
                chip,
                throttle,
                misbehave,
            } => {
                // The emulator keeps QEMU's first processor from the guest.
                self.add_software_processors(
                    &mut launch,
                    self.cpus + u8::from(!self.apic_id_zero),
                )?;
                launch
                    .option("-bios", rom)
                    .fw_cfg("opt/snp-emulator/image", image)?
                    .fw_cfg_text(EPC_SIZE, epc.0);
                if self.apic_id_zero {
                    launch.fw_cfg_text("opt/snp-emulator/apic-id-zero", 1);
                }
                if let Some(chip) = chip {
                    launch.fw_cfg_bytes("opt/snp-emulator/chip", chip)?;
                }
                if let Some(period) = throttle {
                    launch.fw_cfg_text("opt/snp-emulator/throttle", period);
                }
                if !misbehave.is_empty() {
                    let words: Vec<_> = misbehave.iter().map(Misbehaviour::to_string).collect();
                    launch.fw_cfg_text("opt/snp-emulator/misbehave", words.join(" "));
                }
            }
            Backend::Kvm {
                image,
                policy,
                epc,
                c_bit,
            } => {
                // Devices interrupt Linux's plane, which is its VMPL.
                let machine = format!(
                    "{CHIPSET},confidential-guest-support=snp,igvm-cfg=image,memory-backend=ram,\
                     kernel-irqchip=split,device-plane=2"
                );
                let ram = format!(
                    "memory-backend-memfd,id=ram,size={memory},share=on,prealloc=off,reserve=off"
                );
                // QEMU starts the launch before it reads the image's policy, which an ID block signs.
                let snp = format!(
                    "sev-snp-guest,id=snp,cbitpos={c_bit},reduced-phys-bits=1,policy={policy:#x}"
                );
                launch
                    .option("-machine", machine)
                    .option("-accel", "kvm")
                    .option("-cpu", self.cpu_model.option(self.memory))
                    .option("-smp", self.cpus.to_string())
                    .option("-object", ram)
                    .option("-object", snp)
                    .option("-object", with_path("igvm-cfg,id=image,file=", image))
                    .fw_cfg_text(EPC_SIZE, epc.0);
            }
            Backend::Plain { ovmf } => {
                self.add_software_processors(&mut launch, self.cpus)?;
                launch.option("-bios", ovmf);
            }
        }
        Ok(launch)
    }

    /// Adds QEMU's own processors, and the devices that the emulator needs beside them.
    fn add_software_processors(&self, launch: &mut Launch, count: u8) -> Result<()> {
        // With a thread per vCPU, a guest that patches its own code can crash before version 10.
        // In most builds of 10, a change to the memory map can misdirect MMIO, unless the emulator
        // prevents it.
        let is_emulator = matches!(self.backend, Backend::Emulator { .. });
        let is_too_old = self.qemu.version() < if is_emulator { (10, 0) } else { (11, 0) };
        let single = is_too_old || self.counts_instructions || self.apic_id_zero;
        let threads = if single { "single" } else { "multi" };
        if self.counts_instructions {
            launch.option("-icount", "shift=0,sleep=off");
        }
        launch
            .option("-machine", CHIPSET)
            .option("-accel", format!("tcg,thread={threads}"))
            .option(
                "-cpu",
                "max,vendor=AuthenticAMD,phys-bits=48,-vaes,-la57,-mpx",
            )
            .option("-smp", count.to_string())
            .option("-global", "hpet.msi=on")
            .option("-global", "hpet.timers=20")
            .log("emulator", Source::Emulator)?
            .option("-device", "isa-debugcon,iobase=0xe9,chardev=emulator")
            .option("-device", "isa-debug-exit,iobase=0xf4,iosize=1");
        Ok(())
    }
}

fn overhead(memory: Size) -> u64 {
    FIXED_OVERHEAD.0 + (memory.0 * OVERHEAD_PER_MILLE).div_ceil(1000)
}

/// The least memory that leaves `linux` after the overhead and `epc`.
fn least_memory(linux: Size, epc: Size) -> Size {
    let fixed = linux.0 + epc.0 + FIXED_OVERHEAD.0;
    Size(
        (fixed * 1000)
            .div_ceil(1000 - OVERHEAD_PER_MILLE)
            .next_multiple_of(LARGE_PAGE.0),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_for(memory: Option<u64>, epc: u64) -> Option<u64> {
        Machine::memory_for(memory.map(Size::mib), Size::mib(epc))
            .ok()
            .map(|size| size.0 >> 20)
    }

    #[test]
    fn the_default_memory_grows_with_the_epc() {
        assert_eq!(memory_for(None, 2), Some(1024));
        assert_eq!(memory_for(None, 128), Some(1024));
        assert_eq!(memory_for(None, 1024), Some(1940));
    }

    #[test]
    fn linux_keeps_its_minimum() {
        // 574 - 128 - 48 - 12.05 is 385.9, and 572 would leave 383.99.
        assert_eq!(memory_for(Some(574), 128), Some(574));
        assert_eq!(memory_for(Some(572), 128), None);
        assert_eq!(memory_for(Some(1024), 1024), None);
    }

    #[test]
    fn sizes_are_whole_large_pages_within_bounds() {
        for epc in [0, 1, 33, 1 << 40] {
            assert_eq!(memory_for(None, epc), None, "{epc}");
        }
        for memory in [0, 1025, 1 << 40] {
            assert_eq!(memory_for(Some(memory), 128), None, "{memory}");
        }
    }
}

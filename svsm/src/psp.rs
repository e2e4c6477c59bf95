//! Reports and keys from the firmware of AMD's secure processor.

use sgx_protocol::platform::{FirmwareError, SnpReport};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use svsm_core::channel::{Channel, ChannelError};
use svsm_core::sealing::Sealing;
use svsm_machine::{Cpu, launch};
use zerocopy::transmute;

/// How many ticks the boot waits for a throttled firmware: a minute, as Linux does.
const BOOT_PATIENCE: usize = 15_000;

/// The monitor's one channel to the firmware.
pub struct Psp {
    channel: SpinMutex<Channel>,
    sealing: Sealing,
}

impl Psp {
    /// Takes VMPCK0 from the secrets page, and learns from a first report how the VM was launched.
    pub fn connect(cpu: &mut Cpu) -> Self {
        let mut channel = Channel::new(launch::take_vmpck0().expect("the monitor connects once"));
        for _ in 0..BOOT_PATIENCE {
            match channel.report(&mut cpu.ghcb, &[0; 64]) {
                Ok(report) => {
                    return Self {
                        channel: SpinMutex::new(channel),
                        sealing: Sealing::new(&report),
                    };
                }
                Err(ChannelError::Throttled) => wait_for_tick(cpu),
                Err(error) => panic!("the SNP firmware gives no report: {error:x?}"),
            }
        }
        panic!("the host keeps throttling requests to the SNP firmware")
    }

    /// The platform's CPUSVN.
    pub fn cpu_svn(&self) -> [u8; 16] {
        self.sealing.cpu_svn()
    }

    /// The root of seal keys at a CPUSVN.
    pub fn sealing_root(&self, cpu: &mut Cpu, svn: [u8; 16]) -> Result<[u8; 32], FirmwareError> {
        let request = self.sealing.root_request(svn);
        let request = request.ok_or(FirmwareError::Failed)?;
        let root = self.channel()?.derive_key(&mut cpu.ghcb, request);
        Ok(*root.map_err(for_engine)?)
    }

    /// A new VMPL0 report.
    pub fn attest(&self, cpu: &mut Cpu, data: &[u8; 64]) -> Result<SnpReport, FirmwareError> {
        let report = self.channel()?.report(&mut cpu.ghcb, data);
        Ok(transmute!(report.map_err(for_engine)?))
    }

    /// The host decides how long another vCPU's request takes, so this does not wait for it.
    fn channel(&self) -> Result<SpinMutexGuard<'_, Channel>, FirmwareError> {
        self.channel.try_lock().ok_or(FirmwareError::Throttled)
    }
}

fn for_engine(error: ChannelError) -> FirmwareError {
    match error {
        ChannelError::Throttled => FirmwareError::Throttled,
        ChannelError::Refused(_) | ChannelError::Closed => FirmwareError::Failed,
    }
}

fn wait_for_tick(cpu: &mut Cpu) {
    cpu.begin_turn();
    while !cpu.tick_elapsed() {
        core::hint::spin_loop();
    }
}

//! What the engine needs of the monitor.

use nestedsgx_abi::quote::SnpReport;
use svsm_api::services::{Crypto, FirmwareError, GuestMemory, Monitor, Tick};
use svsm_api::user::{UserMode, Xstate};

/// What the engine asks of the SNP firmware, and no other protocol may: whoever has these can read
/// sealed data and forge quotes.
pub trait SgxFirmware: Monitor {
    /// CPUSVN, fixed for the boot: the committed TCB (8 bytes), the guest SVN
    /// (32 bits, little-endian) and four zeros.
    fn cpu_svn(&self) -> [u8; 16];
    /// Asks for the root of seal keys at a CPUSVN of which no component exceeds the platform's. It
    /// neither caches nor waits.
    fn sealing_root(
        &self,
        cpu: &mut Self::Cpu,
        cpu_svn: [u8; 16],
    ) -> Result<[u8; 32], FirmwareError>;
    /// Asks for a fresh VMPL0 report with exactly this data. It does not wait.
    fn attest(&self, cpu: &mut Self::Cpu, data: &[u8; 64]) -> Result<SnpReport, FirmwareError>;
}

/// All the services that the engine uses. The pool of pages is the EPC.
pub trait Machine: GuestMemory + Tick + Crypto + UserMode + Xstate + SgxFirmware {}

impl<M: GuestMemory + Tick + Crypto + UserMode + Xstate + SgxFirmware> Machine for M {}

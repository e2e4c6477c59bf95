//! What the monitor does for the SGX protocol alone: the EPC, the keys, and CPUID.

use alloc::boxed::Box;
use core::ops::Range;

use sgx_protocol::{CpuidLeaf, Mode, SgxFirmware, SgxProtocol, SnpReport};
use snp::cpuid::{CpuidTable, Registers};
use svsm_api::services::FirmwareError;
use svsm_core::cpuid;
use svsm_core::plan::PlanError;
use svsm_machine::ghcb::Ghcb;
use svsm_machine::{fw_cfg, launch};
use svsm_mm::Pool;
use zerocopy::transmute;

use crate::ring3::HasPool;
use crate::services::Services;
use crate::vcpu::Vcpu;

const DEFAULT_EPC_SIZE: u64 = 128 << 20;

/// The enclave page cache. Only the SGX protocol gets a `Services<Epc>`, so no other protocol can
/// reach enclaves' pages, derive their seal keys, or choose the REPORT_DATA of a VMPL0 report.
pub struct Epc(&'static Pool);

type Sgx = SgxProtocol<Services<Epc>>;

/// Makes the protocol, with this boot's keys.
pub fn protocol(services: Services, epc: Pool, mode: Mode) -> Sgx {
    Sgx::with_mode(services.with(Epc(Box::leak(Box::new(epc)))), mode)
}

/// The bytes of heap that the protocol needs for an EPC of this size.
pub fn heap_bytes(epc_size: u64) -> u64 {
    Sgx::heap_bytes(epc_size) as u64
}

/// The EPC's size in bytes, as the host asks for it. It is not measured, and `Plan::new` checks it.
pub fn epc_size(ghcb: &mut Ghcb) -> u64 {
    let mut buffer = [0; 32];
    let Some(text) = fw_cfg::read(ghcb, "opt/nestedsgx/epc-size", &mut buffer) else {
        return DEFAULT_EPC_SIZE;
    };
    let size = str::from_utf8(text)
        .ok()
        .and_then(|text| text.trim().parse().ok());
    size.expect("opt/nestedsgx/epc-size must be a decimal number of bytes")
}

/// Whether the host asks for resident enclaves. That is not measured either, but reports and keys
/// depend on it.
pub fn mode(ghcb: &mut Ghcb) -> Mode {
    match fw_cfg::read(ghcb, "opt/nestedsgx/resident", &mut [0; 32]).map(<[u8]>::trim_ascii) {
        None | Some(b"0") => Mode::Ordinary,
        Some(b"1") => Mode::Resident,
        Some(_) => panic!("opt/nestedsgx/resident must be 0 or 1"),
    }
}

/// The message with which the boot stops if it cannot divide the memory.
pub fn explain(error: PlanError) -> &'static str {
    match error {
        PlanError::BadMap => "the host's memory map is malformed",
        PlanError::BadPoolSize => "the EPC's size must be a positive multiple of 2 MiB",
        PlanError::TooLittleMemory => "the VM has too little memory for this EPC",
    }
}

/// The guest's CPUID table, which shows SGX with this EPC.
pub fn guest_cpuid(mode: Mode, epc: Range<u64>) -> CpuidTable {
    let leaves = sgx_protocol::cpuid_leaves_in(mode, epc)
        .map(|CpuidLeaf { eax, ebx, ecx, edx }| Registers { eax, ebx, ecx, edx });
    cpuid::for_guest(launch::cpuid(), leaves).expect("the CPUID table has room for SGX")
}

impl HasPool for Epc {
    fn pool(&self) -> &'static Pool {
        self.0
    }
}

impl SgxFirmware for Services<Epc> {
    fn cpu_svn(&self) -> [u8; 16] {
        self.psp.security_version()
    }

    fn sealing_root(&self, vcpu: &mut Vcpu, cpu_svn: [u8; 16]) -> Result<[u8; 32], FirmwareError> {
        self.psp.sealing_root(&mut vcpu.cpu, cpu_svn)
    }

    fn attest(&self, vcpu: &mut Vcpu, data: &[u8; 64]) -> Result<SnpReport, FirmwareError> {
        Ok(transmute!(self.psp.report(&mut vcpu.cpu, data)?))
    }
}

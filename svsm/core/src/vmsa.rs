//! Turning a page of the guest into a VMSA, and back. A VMSA names its own VMPL, so whoever could
//! write one would own the VM.

use core::mem::offset_of;

use snp::rmp::{Adjustment, PageSize, Permissions};
use snp::svsm::Error;
use snp::vmsa::{EFER_SVME, SevFeatures, Vmsa};
use svsm_api::address::Gpa;
use zerocopy::IntoBytes;

use crate::frames::{Claim, Role};
use crate::hardware::Hardware;
use crate::memory::{GUEST_VMPL, Memory, settle};

pub const EFER: u64 = offset_of!(Vmsa, efer) as u64;
const TLB_ID_AND_PCPU_ID: u64 = offset_of!(Vmsa, tlb_id) as u64;

/// A VMPL below the monitor's, and the features that each of its VMSAs must have.
#[derive(Clone, Copy)]
pub struct Level {
    /// The level's number.
    pub vmpl: u8,
    /// KVM refuses VMSAs of one level that differ in these.
    pub features: SevFeatures,
}

impl Level {
    /// The level of OVMF and Linux.
    pub const GUEST: Self = Self {
        vmpl: GUEST_VMPL,
        features: SevFeatures::SNP,
    };
}

/// Makes a VMSA for `level` out of the page that the guest has prepared. If the page asks for
/// anything else, the guest gets it back.
pub fn create(memory: &Memory<impl Hardware>, address: Gpa, level: Level) -> Result<(), Error> {
    let claim = memory.claim_page(address, Role::Guest)?;
    let outcome = check_and_convert(memory, address, level);
    match outcome {
        Ok(()) => claim.settle(Role::Vmsa),
        Err(_) => {
            let is_returned = memory.grant(address, PageSize::Small).is_ok();
            _ = settle(claim, is_returned, Role::Guest);
        }
    }
    outcome
}

fn check_and_convert(
    memory: &Memory<impl Hardware>,
    address: Gpa,
    level: Level,
) -> Result<(), Error> {
    let hardware = &memory.hardware;
    // The checks mean something only once no TLB lets the guest change the page.
    memory.revoke(address, PageSize::Small)?;
    hardware.flush_all_tlbs();
    let vmsa: Vmsa = hardware.load(address)?;
    if vmsa.vmpl != level.vmpl
        || vmsa.efer & EFER_SVME == 0
        || vmsa.sev_features != level.features.bits()
    {
        return Err(Error::INVALID_PARAMETER);
    }
    // All levels share one ASID. With forged values here, the processor might let the guest keep
    // VMPL0's TLB entries (APM volume 2, 15.36.15, "TLB Management").
    hardware.write(address + TLB_ID_AND_PCPU_ID, [0u64; 2].as_bytes())?;
    // Whatever level the VMSA is for, Linux reads the page again after this call.
    let runnable = Adjustment {
        vmpl: GUEST_VMPL,
        permissions: Permissions::READ,
        vmsa: true,
    };
    Ok(hardware.rmpadjust(address, PageSize::Small, runnable)?)
}

/// Makes a VMSA writable memory again. It fails for one that is making a call. The caller settles
/// the claim once nothing names the VMSA any more.
pub fn delete<'a>(memory: &Memory<'a, impl Hardware>, address: Gpa) -> Result<Claim<'a>, Error> {
    let claim = memory.claim_page(address, Role::Vmsa)?;
    // The host need not have stopped this VMSA yet. A write to it waits until it has, and it cannot
    // run again without SVME (COCONUT-SVSM, kernel/src/protocols/core.rs, `core_delete_vcpu`).
    let efer: u64 = memory.hardware.load(address + EFER)?;
    (memory.hardware).write(address + EFER, (efer & !EFER_SVME).as_bytes())?;
    // This fails only if the host has taken the page. The VMSA then stays one, and unable to run.
    memory.grant(address, PageSize::Small)?;
    Ok(claim)
}

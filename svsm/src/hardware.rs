//! The real machine beneath the frame record.

use core::arch::asm;

use snp::rmp::{Adjustment, PageSize};
use svsm_api::address::Gpa;
use svsm_core::frames::Frames;
use svsm_core::hardware::{Gone, Hardware, RmpError};
use svsm_core::memory::Memory;
use svsm_machine::fixup;

/// The guest, on the real machine.
pub type Guest = svsm_core::vcpus::Guest<'static, Snp>;

/// The processor's instructions, unchecked. The only value is inside a [`Memory`], which never
/// lends it out. That calls it only for frames of the guest, validates none twice, and makes a VMSA
/// only of a page that it has checked.
pub struct Snp(());

/// Joins the machine and its record.
///
/// # Safety
/// This may be called once, and `frames` must give all of the monitor's own memory the role
/// `Monitor` or `Pool`.
pub unsafe fn guest_memory(frames: Frames<'static>) -> Memory<'static, Snp> {
    Memory::new(Snp(()), frames)
}

impl Hardware for Snp {
    fn pvalidate(&self, address: Gpa, size: PageSize, validate: bool) -> Result<bool, RmpError> {
        // SAFETY: see `Snp`.
        unsafe { fixup::pvalidate(address, size, validate) }
    }

    fn rmpadjust(&self, address: Gpa, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
        // SAFETY: see `Snp`.
        unsafe { fixup::rmpadjust(address, size, to) }
    }

    fn flush_all_tlbs(&self) {
        const THIS_GUEST: u64 = 1 << 2;
        const GLOBAL_PAGES_TOO: u64 = 1 << 3;
        // SAFETY: a flush changes no mapping. If the host intercepts it, the #VC stops the VM.
        unsafe {
            asm!("invlpgb", "tlbsync", in("rax") THIS_GUEST | GLOBAL_PAGES_TOO, in("ecx") 0, in("edx") 0)
        };
    }

    fn read(&self, address: Gpa, into: &mut [u8]) -> Result<(), Gone> {
        // SAFETY: see `Snp`.
        unsafe { fixup::read(address, into) }
    }

    fn write(&self, address: Gpa, from: &[u8]) -> Result<(), Gone> {
        // SAFETY: see `Snp`.
        unsafe { fixup::write(address, from) }
    }

    fn zero(&self, address: Gpa, size: PageSize) -> Result<(), Gone> {
        // SAFETY: see `Snp`.
        unsafe { fixup::zero(address, size) }
    }
}

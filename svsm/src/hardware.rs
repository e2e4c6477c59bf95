//! The real machine beneath the frame record.

use core::arch::asm;

use snp::rmp::{Adjustment, PageSize};
use svsm_core::{Gone, Hardware, RmpError};
use svsm_machine::guarded;

/// The guest, on the real machine.
pub type Guest = svsm_core::vcpus::Guest<'static, Snp>;
/// One of its calls.
pub type Call = svsm_core::vcpus::Call<'static, Snp>;

/// The processor's instructions, unchecked.
pub struct Snp(());

impl Snp {
    /// # Safety
    /// The value may go only to a `GuestMemory` whose record marks all of the monitor's memory
    /// as such. That calls it only for frames of the guest, validates none twice, and makes a
    /// VMSA only of a page that it has checked.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Hardware for Snp {
    fn pvalidate(&self, address: u64, size: PageSize, validate: bool) -> Result<bool, RmpError> {
        // SAFETY: see `Snp::new`.
        unsafe { guarded::pvalidate(address, size, validate) }
    }

    fn rmpadjust(&self, address: u64, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
        // SAFETY: see `Snp::new`.
        unsafe { guarded::rmpadjust(address, size, to) }
    }

    fn flush_all_tlbs(&self) {
        const THIS_GUEST: u64 = 1 << 2;
        const GLOBAL_PAGES_TOO: u64 = 1 << 3;
        // SAFETY: a flush changes no mapping. If the host intercepts it, the #VC stops the VM.
        unsafe {
            asm!("invlpgb", "tlbsync", in("rax") THIS_GUEST | GLOBAL_PAGES_TOO, in("ecx") 0, in("edx") 0)
        };
    }

    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Gone> {
        // SAFETY: see `Snp::new`.
        unsafe { guarded::read(address, into) }
    }

    #[inline(always)]
    fn write(&self, address: u64, from: &[u8]) -> Result<(), Gone> {
        // SAFETY: see `Snp::new`.
        unsafe { guarded::write(address, from) }
    }

    fn zero(&self, address: u64, size: PageSize) -> Result<(), Gone> {
        // SAFETY: see `Snp::new`.
        unsafe { guarded::zero(address, size) }
    }
}

//! Implements `svsm-core`'s [`Hardware`] trait with the processor's real instructions.

use core::arch::asm;

use snp::rmp::{Adjustment, PageSize};
use svsm_api::address::Gpa;
use svsm_core::frames::Frames;
use svsm_core::hardware::{Gone, Hardware, RmpError};
use svsm_core::memory::Memory;
use svsm_machine::fixup;

/// The guest, on the real machine.
pub type Guest = svsm_core::vcpus::Guest<'static, Snp>;

/// The processor's instructions, without any check.
///
/// The trait's methods are safe to call, so their soundness rests on who can call them. The only
/// value of this type is inside the [`Memory`] that [`guest_memory`] makes, and only `svsm-core`
/// can reach it there. That crate passes only frames that are the guest's, are being given to it
/// or are protected for it, never one with the role `Monitor` or `Pool`. It keeps them in their role
/// during the access with a pin, a claim or the lock on a vCPU's registration.
pub struct Snp(());

/// Makes the monitor's checked access to guest memory.
///
/// # Safety
/// This may be called only once, and `frames` must give all of the monitor's own memory the role
/// `Monitor` or `Pool`. The guest's calls could otherwise read, write or invalidate that memory.
pub unsafe fn guest_memory(frames: Frames<'static>) -> Memory<'static, Snp> {
    Memory::new(Snp(()), frames)
}

impl Hardware for Snp {
    fn pvalidate(&self, address: Gpa, size: PageSize, validate: bool) -> Result<bool, RmpError> {
        // SAFETY: `Memory::pvalidate` has claimed the frames from the role `Unvalidated` or
        // `Guest`, so they are not the monitor's. It validates only `Unvalidated` frames, and a
        // frame gets that role back only after an invalidation that reported a change.
        unsafe { fixup::pvalidate(address, size, validate) }
    }

    fn rmpadjust(&self, address: Gpa, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
        // SAFETY: `svsm-core` adjusts only frames that it has claimed for the guest, or has pinned
        // as the guest's own. It zeroes a newly validated page before it grants access.
        // `Memory::adopt` and `lend` do not zero, and the boot calls them only for OVMF's measured pages.
        // `svsm-core` makes a VMSA only in `vmsa::create`, after it has revoked the guest's access,
        // flushed the TLBs and checked the contents.
        unsafe { fixup::rmpadjust(address, size, to) }
    }

    fn flush_all_tlbs(&self) {
        const THIS_GUEST: u64 = 1 << 2;
        const GLOBAL_PAGES_TOO: u64 = 1 << 3;
        // SAFETY: a TLB flush changes no mapping and no memory. If the host intercepts either
        // instruction, the #VC stops the VM, so the flush cannot be skipped unnoticed.
        unsafe {
            asm!("invlpgb", "tlbsync", in("rax") THIS_GUEST | GLOBAL_PAGES_TOO, in("ecx") 0, in("edx") 0)
        };
    }

    fn read(&self, address: Gpa, into: &mut [u8]) -> Result<(), Gone> {
        // SAFETY: `svsm-core` reads within one frame that has the role `Guest`, `CallingArea`,
        // `Vmsa`, `Code` or `Table`, or that it has claimed from one of those (see `Snp`). Such a frame
        // is below the address limit, and the monitor makes no reference to it and writes it only
        // through assembly.
        unsafe { fixup::read(address, into) }
    }

    fn write(&self, address: Gpa, from: &[u8]) -> Result<(), Gone> {
        // SAFETY: `svsm-core` writes within one frame that has the role `Guest`, `CallingArea`,
        // `Vmsa`, `Log` or `Code`, or that it has claimed from one of those (see `Snp`). Such a frame
        // is below the address limit, and is not the monitor's own memory.
        unsafe { fixup::write(address, from) }
    }

    fn zero(&self, address: Gpa, size: PageSize) -> Result<(), Gone> {
        // SAFETY: only `Memory::pvalidate` leads here. It has checked the alignment and claimed the
        // frames from the role `Unvalidated`, so they are not the monitor's own memory.
        unsafe { fixup::zero(address, size) }
    }
}

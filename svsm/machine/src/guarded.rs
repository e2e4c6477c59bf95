//! Instructions that may raise #VC without the monitor being at fault: a guest can give a page
//! back to the host at any time. The trap code turns a #VC 0x404 in here into an error.
//!
//! All addresses are physical.

use core::arch::global_asm;

use snp::PAGE_SIZE;
use snp::cpuid::LEAF_SEV;
use snp::rmp::{Adjustment, Failure, PageSize};
use svsm_core::{Gone, RmpError};

use crate::launch;
use crate::paging::direct;

const TRAPPED: u32 = u32::MAX;
const UNCHANGED: u32 = TRAPPED - 1;

// None of these touches the stack, so one exit serves them all.
global_asm!(
    ".global guarded_start, guarded_end, guarded_copy, guarded_zero, guarded_pvalidate, guarded_rmpadjust",
    "guarded_start:",
    "guarded_copy:",
    "    mov rcx, rdx",
    "    shr rcx, 3",
    "    rep movsq",
    "    mov ecx, edx",
    "    and ecx, 7",
    "    rep movsb",
    "    xor eax, eax",
    "    ret",
    "guarded_zero:",
    "    mov rcx, rsi",
    "    shr rcx, 3",
    "    xor eax, eax",
    "    rep stosq",
    "    ret",
    "guarded_pvalidate:",
    "    mov rax, rdi",
    "    mov ecx, esi",
    "    pvalidate",
    "    mov edx, {unchanged}",
    "    cmovnc edx, eax",
    "    test eax, eax",
    "    cmovz eax, edx",
    "    ret",
    "guarded_rmpadjust:",
    "    mov rax, rdi",
    "    mov ecx, esi",
    "    rmpadjust",
    "    ret",
    "guarded_end:",
    "    mov eax, {trapped}",
    "    ret",
    unchanged = const UNCHANGED,
    trapped = const TRAPPED,
);

unsafe extern "C" {
    fn guarded_copy(to: *mut u8, from: *const u8, length: usize) -> u32;
    fn guarded_zero(to: *mut u8, length: u64) -> u32;
    fn guarded_pvalidate(page: *mut u8, size: u32, validate: u32) -> u32;
    fn guarded_rmpadjust(page: *mut u8, size: u32, attributes: u64) -> u32;
}

fn copied(status: u32) -> Result<(), Gone> {
    if status == TRAPPED { Err(Gone) } else { Ok(()) }
}

fn adjusted(status: u32) -> Result<(), RmpError> {
    copied(status)?;
    if status == 0 {
        Ok(())
    } else {
        Err(RmpError::Refused(Failure(status)))
    }
}

/// Copies from private memory, all of it below the address limit.
///
/// # Safety
/// The source must not be memory that Rust code is writing.
pub unsafe fn read(address: u64, into: &mut [u8]) -> Result<(), Gone> {
    // SAFETY: the destination is a slice, and the caller vouches for the source.
    copied(unsafe { guarded_copy(into.as_mut_ptr(), direct(address), into.len()) })
}

/// Copies to private memory, all of it below the address limit.
///
/// # Safety
/// The destination must not be the monitor's own memory.
pub unsafe fn write(address: u64, from: &[u8]) -> Result<(), Gone> {
    // SAFETY: the source is a slice, and the caller vouches for the destination.
    copied(unsafe { guarded_copy(direct(address), from.as_ptr(), from.len()) })
}

/// Fills a private page with zeros.
///
/// # Safety
/// As for [`write`].
pub unsafe fn zero(address: u64, size: PageSize) -> Result<(), Gone> {
    // SAFETY: passed on to the caller.
    copied(unsafe { guarded_zero(direct(address), size.bytes()) })
}

/// PVALIDATE. Returns whether the page's state changed.
///
/// # Safety
/// The page must not be memory that the monitor uses, and an address may be validated again
/// only after an invalidation that reported a change.
pub unsafe fn pvalidate(address: u64, size: PageSize, validate: bool) -> Result<bool, RmpError> {
    const CACHES_ARE_COHERENT: u32 = 1 << 31;
    // SAFETY: passed on to the caller.
    let status = unsafe { guarded_pvalidate(direct(address), size as u32, validate.into()) };
    if status == UNCHANGED {
        return Ok(false);
    }
    adjusted(status)?;
    if validate && launch::cpuid().get(LEAF_SEV, 0).ebx & CACHES_ARE_COHERENT == 0 {
        // Reading both ends of each page evicts cache lines from its earlier life. If that
        // fails, so does the page's first real use.
        for page in (address..address + size.bytes()).step_by(PAGE_SIZE as usize) {
            // SAFETY: nothing uses the page yet.
            _ = unsafe { read(page, &mut [0]).and(read(page + PAGE_SIZE - 1, &mut [0])) };
        }
    }
    Ok(true)
}

/// RMPADJUST.
///
/// # Safety
/// The page must hold nothing that the level may not have, and may become a VMSA only with
/// contents that the monitor has checked and nobody else can change.
pub unsafe fn rmpadjust(address: u64, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
    // SAFETY: passed on to the caller.
    adjusted(unsafe { guarded_rmpadjust(direct(address), size as u32, to.encode()) })
}

//! Instructions that may raise #VC without the monitor being at fault, since a guest can give a
//! page back to the host at any time. Each has an exception fixup: after a #VC with exit code
//! 0x404, the trap code skips it and sets R11.

use snp::PAGE_SIZE;
use snp::cpuid::LEAF_SEV;
use snp::rmp::{Adjustment, Failure, PageSize};
use svsm_api::address::Gpa;
use svsm_core::hardware::{Gone, RmpError};

use crate::launch;
use crate::page_tables::direct;

/// `asm!` with an entry in the table of fixups, giving a `Result<(), Gone>`. After an error its
/// outputs mean nothing.
macro_rules! with_fixup {
    ([$($line:literal),+], $($operands:tt)+) => {{
        let gone: u32;
        core::arch::asm!(
            "2:",
            $($line,)+
            "3:",
            ".pushsection .fixups, \"a\"",
            ".quad 2b, 3b",
            ".popsection",
            $($operands)+,
            inout("r11") 0u32 => gone,
            options(nostack),
        );
        if gone == 0 { Ok(()) } else { Err(Gone) }
    }};
}

fn status_to_result(status: u64) -> Result<(), RmpError> {
    match status as u32 {
        0 => Ok(()),
        code => Err(RmpError::Refused(Failure(code))),
    }
}

/// Copies with instructions that the compiler can neither drop nor repeat, since another vCPU may
/// be changing the source.
///
/// # Safety
/// Both ranges must be mapped, and the destination free to be written.
unsafe fn copy(to: *mut u8, from: *const u8, length: usize) -> Result<(), Gone> {
    // SAFETY: passed on to the caller.
    unsafe {
        // `GuestMemory` promises to move a word in one access, and a string instruction does not.
        if length == size_of::<u64>() {
            return with_fixup!(
                ["mov {word}, [{from}]", "mov [{to}], {word}"],
                word = out(reg) _,
                from = in(reg) from,
                to = in(reg) to
            );
        }
        with_fixup!(
            ["rep movsq", "mov rcx, {rest}", "rep movsb"],
            rest = in(reg) length % 8,
            inout("rcx") length / 8 => _,
            inout("rdi") to => _,
            inout("rsi") from => _
        )
    }
}

/// Copies from private memory, all of it below the address limit.
///
/// # Safety
/// The source must not be memory that Rust code is writing.
pub unsafe fn read(address: Gpa, into: &mut [u8]) -> Result<(), Gone> {
    // SAFETY: the destination is a slice, and the caller vouches for the source.
    unsafe { copy(into.as_mut_ptr(), direct(address.0), into.len()) }
}

/// Copies to private memory, all of it below the address limit.
///
/// # Safety
/// The destination must not be the monitor's own memory.
pub unsafe fn write(address: Gpa, from: &[u8]) -> Result<(), Gone> {
    // SAFETY: the source is a slice, and the caller vouches for the destination.
    unsafe { copy(direct(address.0), from.as_ptr(), from.len()) }
}

/// Fills a private page with zeros.
///
/// # Safety
/// The page must not be the monitor's own memory.
pub unsafe fn zero(address: Gpa, size: PageSize) -> Result<(), Gone> {
    let (to, words) = (direct(address.0), size.bytes() / 8);
    // SAFETY: passed on to the caller.
    unsafe {
        with_fixup!(["rep stosq"], inout("rdi") to => _, inout("rcx") words => _, in("rax") 0u64)
    }
}

/// PVALIDATE. Returns whether the page's state changed.
///
/// # Safety
/// The page must not be memory that the monitor uses, and an address may be validated again
/// only after an invalidation that reported a change.
pub unsafe fn pvalidate(address: Gpa, size: PageSize, validate: bool) -> Result<bool, RmpError> {
    const CACHES_ARE_COHERENT: u32 = 1 << 31;
    let (status, unchanged): (u64, u8);
    // SAFETY: passed on to the caller.
    unsafe {
        with_fixup!(
            ["pvalidate", "setc {}"],
            out(reg_byte) unchanged,
            inout("rax") direct(address.0) as u64 => status,
            in("ecx") size as u32,
            in("edx") u32::from(validate)
        )?;
    }
    status_to_result(status)?;
    if unchanged != 0 {
        return Ok(false);
    }
    if validate && launch::cpuid().get(LEAF_SEV, 0).ebx & CACHES_ARE_COHERENT == 0 {
        // Reading both ends of each page evicts cache lines from its earlier life, as Linux does in
        // arch/x86/coco/sev/shared.c. If that fails, so does the page's first real use.
        for page in address.pages(size.bytes()) {
            // SAFETY: nothing uses the page yet.
            _ = unsafe { read(page, &mut [0]).and(read(page + (PAGE_SIZE - 1), &mut [0])) };
        }
    }
    Ok(true)
}

/// RMPADJUST.
///
/// # Safety
/// The page must hold nothing that the level may not have, and may become a VMSA only with
/// contents that the monitor has checked and nobody else can change.
pub unsafe fn rmpadjust(address: Gpa, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
    let status: u64;
    // SAFETY: passed on to the caller.
    unsafe {
        with_fixup!(
            ["rmpadjust"],
            inout("rax") direct(address.0) as u64 => status,
            in("ecx") size as u32,
            in("rdx") to.encode()
        )?;
    }
    status_to_result(status)
}

//! Instructions that may raise #VC without the monitor being at fault: a guest can give a page
//! back to the host at any time. The trap code turns a #VC 0x404 in here into an error.
//!
//! All addresses are physical.

use core::mem::MaybeUninit;

use snp::PAGE_SIZE;
use snp::cpuid::LEAF_SEV;
use snp::rmp::{Adjustment, Failure, PageSize};
use svsm_core::{Gone, RmpError};
use zerocopy::FromBytes;

use crate::launch;
use crate::paging::direct;

/// `asm!` of which the rest is skipped after a #VC 0x404. R11 is then 1, and must be an output.
///
/// Each use adds its range to a table, from which the trap code learns where to go on.
macro_rules! skippable {
    ([$($line:expr),+ $(,)?], $($operands:tt)+) => {
        core::arch::asm!(
            "2:",
            $($line,)+
            "3:",
            ".pushsection .guarded, \"a\"",
            ".quad 2b, 3b",
            ".popsection",
            $($operands)+,
            options(nostack),
        )
    };
}

pub(crate) use skippable;

/// The same, giving a `Result<(), Gone>`. After an error its outputs mean nothing.
macro_rules! guarded {
    ($lines:tt, $($operands:tt)+) => {{
        let gone: u32;
        skippable!($lines, $($operands)+, inout("r11") 0u32 => gone);
        if gone == 0 { Ok(()) } else { Err(Gone) }
    }};
}

fn adjusted(status: u32) -> Result<(), RmpError> {
    match status {
        0 => Ok(()),
        _ => Err(RmpError::Refused(Failure(status))),
    }
}

/// # Safety
/// Both ranges must be mapped, and the destination free to be written.
#[inline(always)]
unsafe fn copy(mut to: *mut u8, mut from: *const u8, length: usize) -> Result<(), Gone> {
    let (words, bytes) = (length / 8, length % 8);
    // SAFETY: passed on to the caller.
    unsafe {
        if words != 0 {
            guarded!(["rep movsq"], inout("rdi") to, inout("rsi") from, inout("rcx") words => _)?;
        }
        if bytes != 0 {
            guarded!(["rep movsb"], inout("rdi") to => _, inout("rsi") from => _, inout("rcx") bytes => _)?;
        }
    }
    Ok(())
}

/// Copies from private memory, all of it below the address limit.
///
/// # Safety
/// The source must not be memory that Rust code is writing.
#[inline(always)]
pub unsafe fn read(address: u64, into: &mut [u8]) -> Result<(), Gone> {
    let from = direct(address);
    // SAFETY: the destination is a slice or a register, and the caller vouches for the source.
    unsafe {
        match into.len() {
            1 => {
                let byte: u8;
                let outcome = guarded!(["mov {}, [{}]"], lateout(reg_byte) byte, in(reg) from);
                outcome.map(|()| into[0] = byte)
            }
            8 => {
                let word: u64;
                let outcome = guarded!(["mov {}, [{}]"], lateout(reg) word, in(reg) from);
                outcome.map(|()| into.copy_from_slice(&word.to_le_bytes()))
            }
            length => copy(into.as_mut_ptr(), from, length),
        }
    }
}

/// [`read`] of a value.
///
/// # Safety
/// As for [`read`].
#[inline(always)]
pub unsafe fn read_value<T: FromBytes>(
    address: u64,
    room: &mut MaybeUninit<T>,
) -> Result<&mut T, Gone> {
    // SAFETY: the caller vouches for the source. A whole copy fills the room, and any bytes are a `T`.
    unsafe {
        copy(room.as_mut_ptr().cast(), direct(address), size_of::<T>())?;
        Ok(room.assume_init_mut())
    }
}

/// Copies to private memory, all of it below the address limit.
///
/// # Safety
/// The destination must not be the monitor's own memory.
#[inline(always)]
pub unsafe fn write(address: u64, from: &[u8]) -> Result<(), Gone> {
    let to = direct(address);
    // SAFETY: the source is a slice or a register, and the caller vouches for the destination.
    unsafe {
        match (from, from.try_into().map(u64::from_le_bytes)) {
            (&[byte], _) => guarded!(["mov [{}], {}"], in(reg) to, in(reg_byte) byte),
            (_, Ok(word)) => guarded!(["mov [{}], {}"], in(reg) to, in(reg) word),
            _ => copy(to, from.as_ptr(), from.len()),
        }
    }
}

/// Fills a private page with zeros.
///
/// # Safety
/// As for [`write`].
pub unsafe fn zero(address: u64, size: PageSize) -> Result<(), Gone> {
    let (to, words) = (direct(address), size.bytes() / 8);
    // SAFETY: passed on to the caller.
    unsafe {
        guarded!(["rep stosq"], inout("rdi") to => _, inout("rcx") words => _, in("rax") 0u64)
    }
}

/// PVALIDATE. Returns whether the page's state changed.
///
/// # Safety
/// The page must not be memory that the monitor uses, and an address may be validated again
/// only after an invalidation that reported a change.
pub unsafe fn pvalidate(address: u64, size: PageSize, validate: bool) -> Result<bool, RmpError> {
    const CACHES_ARE_COHERENT: u32 = 1 << 31;
    let (status, unchanged): (u64, u8);
    // SAFETY: passed on to the caller.
    unsafe {
        guarded!(
            ["pvalidate", "setc {}"],
            out(reg_byte) unchanged,
            inout("rax") direct(address) as u64 => status,
            in("ecx") size as u32,
            in("edx") u32::from(validate)
        )?;
    }
    adjusted(status as u32)?;
    if unchanged != 0 {
        return Ok(false);
    }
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
    let status: u64;
    // SAFETY: passed on to the caller.
    unsafe {
        guarded!(
            ["rmpadjust"],
            inout("rax") direct(address) as u64 => status,
            in("ecx") size as u32,
            in("rdx") to.encode()
        )?;
    }
    adjusted(status as u32)
}

//! Taking memory for the monitor's own use.

use core::ops::Range;

use snp::ghcb::{PageState, StateChange};
use snp::rmp::{Failure, PageSize};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use svsm_api::address::Gpa;
use svsm_core::hardware::RmpError;

use crate::fixup;
use crate::ghcb::Ghcb;

/// The host backs a 2 MiB page with small ones.
#[derive(Debug)]
pub(crate) struct SizeMismatch;

/// Validates a private page, which keeps whatever it held.
///
/// # Safety
/// The address must never have been validated: the host could swap two valid pages.
pub(crate) unsafe fn validate(address: u64, size: PageSize) -> Result<(), SizeMismatch> {
    // SAFETY: passed on to the caller.
    match unsafe { fixup::pvalidate(Gpa(address), size, true) } {
        Ok(true) => Ok(()),
        Err(RmpError::Refused(Failure::SIZE_MISMATCH)) => Err(SizeMismatch),
        other => panic!("cannot validate {address:#x}: {other:?}"),
    }
}

/// Makes whole 2 MiB pages private and validates them. They keep whatever they held.
///
/// # Safety
/// No address in the range may ever have been validated, or be validated later.
pub unsafe fn take(ghcb: &mut Ghcb, range: Range<u64>) {
    let large = range.step_by(LARGE_PAGE_SIZE as usize);
    ghcb.change_states(large.clone().map(|address| StateChange {
        address,
        size: PageSize::Large,
        state: PageState::Private,
    }));
    for address in large {
        // SAFETY: passed on to the caller. A mismatch validates nothing.
        unsafe {
            if validate(address, PageSize::Large).is_err() {
                for page in (address..address + LARGE_PAGE_SIZE).step_by(PAGE_SIZE as usize) {
                    validate(page, PageSize::Small).expect("a small page has no size to mismatch");
                }
            }
        }
    }
}

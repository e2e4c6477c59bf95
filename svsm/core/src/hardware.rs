//! The instructions through which the monitor reaches the guest's memory.

use snp::rmp::{Adjustment, Failure, PageSize};
use snp::svsm::Error;
use svsm_api::address::Gpa;
use zerocopy::{FromBytes, IntoBytes};

/// The host has taken a page away: touching it raised #VC with exit code 0x404.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

/// Why an RMP instruction did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RmpError {
    /// It returned this code.
    Refused(Failure),
    /// It raised #VC.
    Gone,
}

/// The machine, by guest physical address. It checks nothing: [`crate::memory::Memory`] keeps it to
/// itself, and calls it only for frames of the guest that it holds.
pub trait Hardware {
    /// PVALIDATE. Returns whether the page's state changed.
    fn pvalidate(&self, address: Gpa, size: PageSize, validate: bool) -> Result<bool, RmpError>;
    /// RMPADJUST.
    fn rmpadjust(&self, address: Gpa, size: PageSize, to: Adjustment) -> Result<(), RmpError>;
    /// Flushes the TLBs of all levels on all vCPUs, and waits for that.
    fn flush_all_tlbs(&self);
    /// Copies from within one page.
    fn read(&self, address: Gpa, into: &mut [u8]) -> Result<(), Gone>;
    /// Copies to within one page.
    fn write(&self, address: Gpa, from: &[u8]) -> Result<(), Gone>;
    /// Fills a page with zeros.
    fn zero(&self, address: Gpa, size: PageSize) -> Result<(), Gone>;

    /// Copies a value from within one page.
    fn load<T: FromBytes + IntoBytes>(&self, address: Gpa) -> Result<T, Gone> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }
}

impl From<Gone> for Error {
    fn from(_: Gone) -> Self {
        Self::INVALID_ADDRESS
    }
}

impl From<Gone> for RmpError {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

impl From<RmpError> for Error {
    fn from(error: RmpError) -> Self {
        match error {
            RmpError::Refused(failure) => failure.into(),
            RmpError::Gone => Self::INVALID_ADDRESS,
        }
    }
}

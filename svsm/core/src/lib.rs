//! The part of the monitor that decides who may have which frame, and talks to the SNP
//! firmware. It reaches the machine only through [`Hardware`] and [`channel::Host`], so that it
//! also runs in tests on the host.
//!
//! # Locking
//!
//! A frame's record is one atomic word, and a call that finds it busy fails instead of
//! waiting. The only lock is each vCPU's registration. It is held for at most one change of VMSA,
//! never two at once, and may be held while a record changes.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod channel;
pub mod frames;
pub mod image;
pub mod memory;
pub mod plan;
pub mod presence;
pub mod protocol;
pub mod sealing;
pub mod vcpus;

use snp::rmp::{Adjustment, Failure, PageSize};
use snp::vmsa::SevFeatures;

/// The level at which firmware and Linux run.
pub const GUEST_VMPL: u8 = 2;
/// The features of every VMSA of the guest.
pub const GUEST_FEATURES: SevFeatures = SevFeatures::SNP;

/// The host has taken a page away: touching it raised #VC.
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

/// The machine, by guest physical address. It checks nothing: [`memory::GuestMemory`] calls it
/// only for frames of the guest that it holds.
pub trait Hardware {
    /// PVALIDATE. Returns whether the page's state changed.
    fn pvalidate(&self, address: u64, size: PageSize, validate: bool) -> Result<bool, RmpError>;
    /// RMPADJUST.
    fn rmpadjust(&self, address: u64, size: PageSize, to: Adjustment) -> Result<(), RmpError>;
    /// Flushes the TLBs of all levels on all vCPUs, and waits for that.
    fn flush_all_tlbs(&self);
    /// Copies from within one page.
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Gone>;
    /// Copies to within one page.
    fn write(&self, address: u64, from: &[u8]) -> Result<(), Gone>;
    /// Fills a page with zeros.
    fn zero(&self, address: u64, size: PageSize) -> Result<(), Gone>;
}

//! The memory that enclaves run on: the EPC, and the shadow page tables that come out of it.
//!
//! It reaches the machine only through a pointer to the EPC and through [`Vcpu`], so that it also
//! runs in tests on the host, against a model of the TLBs.

#![no_std]

mod epc;
mod space;

pub use epc::Epc;
pub use space::{Shared, Space};

/// The calling vCPU.
pub trait Vcpu {
    /// Whether long work should stop and let the guest run.
    fn tick_elapsed(&mut self) -> bool;
    /// Waits until no TLB holds what was removed from the tables at `root` before this call.
    /// Returns false if the tick comes first.
    #[must_use]
    fn flush_user(&mut self, root: u64) -> bool;
}

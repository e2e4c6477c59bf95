//! What the kernel lock needs of the monitor. No other protocol gets it.

use core::fmt;

use crate::address::Gpa;
use crate::protocol::Error;
use crate::services::NotGuestMemory;

/// What a page becomes for the rest of the boot. The guest can read either kind, but not write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Ring 0 of the guest may run it.
    Code,
    /// Nothing may run it.
    Table,
}

/// A write or an instruction fetch that the guest's VMPL lacks the permission for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: Gpa,
    pub rip: u64,
    pub ring: u8,
    pub is_fetch: bool,
}

/// The permissions of the guest's kernel, and its vCPUs.
pub trait Kernel: Sync {
    /// Goes through memory as [`Self::forbid_execution`] does, and fails where that would, but leaves
    /// the guest its rights. Both fail at a page that has been taken from the guest behind the monitor's
    /// back, since the host could return it with all its permissions.
    fn rehearse(&self, start: Gpa) -> Result<Option<Gpa>, Error>;

    /// Protects the first page of the `size` bytes at `start`, and returns that page's size. A TLB may
    /// allow writes until [`Self::forbid_execution`] has finished.
    fn protect(&self, start: Gpa, size: u64, protection: Protection) -> Result<u64, Error>;

    /// Keeps ring 0 from running the guest's ordinary memory at `start`, and any page that the guest
    /// gets from now on. The caller begins at zero, and goes on at the address that is returned. At the
    /// end of memory, this flushes all TLBs and returns `None`.
    fn forbid_execution(&self, start: Gpa) -> Result<Option<Gpa>, Error>;

    /// Copies from one page that has either protection.
    fn read_protected(&self, address: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory>;
    /// Copies to one page that is protected as code.
    fn write_code(&self, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory>;

    fn vcpu_count(&self) -> usize;
    /// The fault with which a vCPU last exited, if repeating that access can never succeed.
    fn violation(&self, vcpu: usize) -> Option<Fault>;
}

/// Ending the VM.
pub trait StopVm {
    /// Tells the host the reason, and asks it to end the VM. Only a test's implementation returns.
    fn stop_vm(&self, reason: fmt::Arguments);
}

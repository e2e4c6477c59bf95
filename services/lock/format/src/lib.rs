//! What the monitor says about the kernel lock, in its manifest and in the protected log. See
//! docs/reference/lock-formats.md.

#![no_std]
#![forbid(unsafe_code)]

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The GUID of the lock's service in the attestation protocol, 5a7f30c8-e214-4d69-8b3e-c60d92a1f475,
/// in the byte order of EFI.
pub const GUID: [u8; 16] = *b"\xc8\x30\x7f\x5a\x14\xe2\x69\x4d\x8b\x3e\xc6\x0d\x92\xa1\xf4\x75";
/// What every [`Status`] starts with.
pub const STATUS_TAG: [u8; 16] = *b"NestedSGX lock 1";
/// What every [`Violation`] starts with.
pub const VIOLATION_TAG: [u8; 16] = *b"NestedSGX viol 1";

/// The state of the lock. It is the service's manifest, and the body of the log's record that the
/// kernel is locked. Until then, all but the tag is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Status {
    /// Always [`STATUS_TAG`].
    pub tag: [u8; 16],
    /// One if the kernel is locked.
    pub locked: U32,
    /// On how many vCPUs the monitor has seen a [`Violation`].
    pub violations: U32,
    /// For how many of a vCPU's watches the VM runs on after the first violation.
    pub grace: U32,
    /// How many places in the code can be patched.
    pub sites: U32,
    /// How much memory ring 0 may run.
    pub code_bytes: U64,
    /// How many writes to those places the monitor has made.
    pub patches: U64,
    /// How many writes it has refused.
    pub refused_patches: U64,
}

impl Status {
    pub fn is_locked(&self) -> bool {
        self.locked == 1
    }
}

/// The body of the log's record that a vCPU has tried what its VMPL may not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Violation {
    /// Always [`VIOLATION_TAG`].
    pub tag: [u8; 16],
    /// The guest physical address that was accessed.
    pub address: U64,
    /// The linear address of the instruction.
    pub rip: U64,
    /// The vCPU's number, from 0.
    pub vcpu: U16,
    pub ring: u8,
    /// One for the fetch of an instruction, and zero for a write.
    pub is_fetch: u8,
}

snp::assert_layout!(Status, 56, locked @ 16, code_bytes @ 32);
snp::assert_layout!(Violation, 36, address @ 16, vcpu @ 32);

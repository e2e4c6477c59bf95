//! The operands and results of the two instructions with which a guest changes the RMP, as the APM
//! defines them. PVALIDATE validates a page or rescinds its validation. RMPADJUST sets the
//! permissions of a less privileged VMPL on a page.

use crate::{LARGE_PAGE_SIZE, PAGE_SIZE};

/// The number of privilege levels. VMPL0 is the most privileged.
pub const VMPL_COUNT: usize = 4;

/// The size of the page that an RMP entry covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageSize {
    /// 4 KiB.
    Small = 0,
    /// 2 MiB.
    Large = 1,
}

impl PageSize {
    /// Decodes the size operand that instructions and protocols share.
    pub const fn from_operand(operand: u64) -> Option<Self> {
        match operand {
            0 => Some(Self::Small),
            1 => Some(Self::Large),
            _ => None,
        }
    }

    /// The size in bytes.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::Small => PAGE_SIZE,
            Self::Large => LARGE_PAGE_SIZE,
        }
    }
}

bitflags::bitflags! {
    /// What a VMPL may do with a page.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Permissions: u8 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
        /// Execution in every ring.
        const EXECUTE = 0b11 << 2;
        /// Execution in ring 3.
        const USER_EXECUTE = 1 << 2;
        /// Execution in rings 0 to 2.
        const SUPERVISOR_EXECUTE = 1 << 3;
    }
}

bitflags::bitflags! {
    /// Some bits of a nested page fault's EXITINFO1 (Linux, `PFERR_*` in asm/kvm_host.h).
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct NestedFault: u64 {
        const WRITE = 1 << 1;
        const FETCH = 1 << 4;
        /// The access was to one of the guest's page tables, during a walk.
        const WALK = 1 << 33;
        /// The VMPL lacks the permission.
        const VMPL = 1 << 36;
    }
}

/// The attributes that RMPADJUST takes in RDX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjustment {
    /// The VMPL whose permissions change.
    pub vmpl: u8,
    pub permissions: Permissions,
    /// Whether the page may run as a VMSA.
    pub vmsa: bool,
}

impl Adjustment {
    /// Packs the attributes into a value for RDX.
    pub const fn encode(self) -> u64 {
        self.vmpl as u64 | (self.permissions.bits() as u64) << 8 | (self.vmsa as u64) << 16
    }

    /// Unpacks a value of RDX.
    pub const fn decode(rdx: u64) -> Self {
        Self {
            vmpl: rdx as u8,
            permissions: Permissions::from_bits_truncate((rdx >> 8) as u8),
            vmsa: rdx & 1 << 16 != 0,
        }
    }
}

/// The error code that PVALIDATE or RMPADJUST returns in EAX. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure(pub u32);

impl Failure {
    /// FAIL_INPUT: an operand is malformed.
    pub const INPUT: Self = Self(1);
    /// FAIL_PERMISSION: the caller's VMPL may not make this change.
    pub const PERMISSION: Self = Self(2);
    /// FAIL_INUSE: the page is a VMSA that is running.
    pub const IN_USE: Self = Self(3);
    /// FAIL_SIZEMISMATCH: the operand is a 2 MiB page, but the RMP has 4 KiB entries for it.
    pub const SIZE_MISMATCH: Self = Self(6);
}

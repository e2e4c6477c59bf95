//! The operands and results of PVALIDATE and RMPADJUST.

use crate::{LARGE_PAGE_SIZE, PAGE_SIZE};

/// The number of privilege levels. VMPL0 is the most privileged.
pub const VMPL_COUNT: usize = 4;

/// The size of an RMP entry.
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
        /// Read it.
        const READ = 1 << 0;
        /// Write it.
        const WRITE = 1 << 1;
        /// Execute it, in ring 3 (bit 2) and in the other rings (bit 3).
        const EXECUTE = 0b11 << 2;
    }
}

/// RDX of RMPADJUST.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Adjustment {
    /// The level whose permissions change.
    pub vmpl: u8,
    /// Its new permissions.
    pub permissions: Permissions,
    /// Whether the page may run as a VMSA.
    pub vmsa: bool,
}

impl Adjustment {
    /// The register's value.
    pub const fn encode(self) -> u64 {
        self.vmpl as u64 | (self.permissions.bits() as u64) << 8 | (self.vmsa as u64) << 16
    }

    /// The fields of a register's value.
    pub const fn decode(rdx: u64) -> Self {
        Self {
            vmpl: rdx as u8,
            permissions: Permissions::from_bits_truncate((rdx >> 8) as u8),
            vmsa: rdx & 1 << 16 != 0,
        }
    }
}

/// A non-zero EAX after PVALIDATE or RMPADJUST.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure(pub u32);

impl Failure {
    /// FAIL_INPUT: an operand is malformed.
    pub const INPUT: Self = Self(1);
    /// FAIL_PERMISSION: the caller's level may not make this change.
    pub const PERMISSION: Self = Self(2);
    /// FAIL_INUSE: the page is a VMSA that is running.
    pub const IN_USE: Self = Self(3);
    /// FAIL_SIZEMISMATCH: a 2 MiB operand met 4 KiB entries.
    pub const SIZE_MISMATCH: Self = Self(6);
}

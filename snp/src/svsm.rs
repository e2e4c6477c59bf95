//! The calling convention and the core protocol of AMD's SVSM specification.
//!
//! Each vCPU has a calling area, which is a private page that both the guest and the SVSM can
//! write. To make a call, the guest sets the first byte of that page to mark the call as pending,
//! puts `protocol << 32 | call` in RAX, and asks the host to run VMPL0.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::rmp::{Failure, PageSize};

pub const CORE_PROTOCOL: u32 = 0;
pub const CORE_VERSION: u32 = 1;

/// The calls of the core protocol.
pub mod call {
    pub const REMAP_CA: u32 = 0;
    pub const PVALIDATE: u32 = 1;
    pub const CREATE_VCPU: u32 = 2;
    pub const DELETE_VCPU: u32 = 3;
    pub const QUERY_PROTOCOL: u32 = 6;
    pub const CONFIGURE_VTOM: u32 = 7;
}

/// The error code that an SVSM call returns in RAX. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub u32);

impl Error {
    pub const INCOMPLETE: Self = Self(0x8000_0000);
    pub const UNSUPPORTED_PROTOCOL: Self = Self(0x8000_0001);
    pub const UNSUPPORTED_CALL: Self = Self(0x8000_0002);
    pub const INVALID_ADDRESS: Self = Self(0x8000_0003);
    pub const INVALID_PARAMETER: Self = Self(0x8000_0005);
    pub const INVALID_REQUEST: Self = Self(0x8000_0006);
    pub const BUSY: Self = Self(0x8000_0007);
    /// PVALIDATE found the page already in the requested state.
    pub const UNCHANGED: Self = Self(0x8000_1010);
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self(0x8000_1000 + failure.0.min(0xF))
    }
}

/// The header that precedes the entries of a PVALIDATE call.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PvalidateHeader {
    /// The number of entries.
    pub count: u16,
    /// The index of the first entry that the SVSM has not yet processed.
    pub next: u16,
    /// Unused.
    pub reserved: u32,
}

/// An entry of a PVALIDATE call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PvalidateEntry {
    /// The page's guest physical address.
    pub address: u64,
    pub size: PageSize,
    /// True to validate the page, and false to invalidate it.
    pub validate: bool,
    /// Whether the entry succeeds if the page is already in the requested state.
    pub ignore_unchanged: bool,
}

impl PvalidateEntry {
    /// Packs the fields into a 64-bit entry.
    pub const fn encode(self) -> u64 {
        self.address
            | (self.ignore_unchanged as u64) << 3
            | (self.validate as u64) << 2
            | self.size as u64
    }

    /// Unpacks an entry. Returns `None` if the size is unknown, the address is misaligned or a
    /// reserved bit is set.
    pub fn decode(entry: u64) -> Option<Self> {
        let size = PageSize::from_operand(entry & 3)?;
        let address = entry & !0xF;
        address.is_multiple_of(size.bytes()).then_some(Self {
            address,
            size,
            validate: entry & 4 != 0,
            ignore_unchanged: entry & 8 != 0,
        })
    }
}

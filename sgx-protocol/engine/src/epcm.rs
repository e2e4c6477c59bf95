//! The EPC map: what each page of the EPC is to its enclave.
//!
//! An entry is one atomic word, so readers take no lock. It is written under its
//! enclave's lock, after the page's content. Free pages and those that the
//! platform uses for shadow tables have no entry.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use nestedsgx_abi::call::{ACCESS_EXECUTE, ACCESS_READ, ACCESS_WRITE};
use sgx_isa::PageType;

use crate::arch::{LOWER_HALF_END, PAGE_BYTES};
use crate::platform::{Access, EpcPage};
use crate::table::Handle;

/// R, W and X, as in SECINFO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(u32);

impl Rights {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(ACCESS_READ);
    pub const WRITE: Self = Self(ACCESS_WRITE);
    pub const EXECUTE: Self = Self(ACCESS_EXECUTE);
    const ALL: Self = Self(ACCESS_READ | ACCESS_WRITE | ACCESS_EXECUTE);

    /// The rights in the low three bits.
    pub fn from_low_bits(bits: u64) -> Self {
        Self(bits as u32).and(Self::ALL)
    }

    pub fn bits(self) -> u64 {
        self.0.into()
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn allow(self, wanted: Self) -> bool {
        self.and(wanted) == wanted
    }

    /// The mapping that gives these rights. None exists that denies reading.
    pub fn access(self) -> Option<Access> {
        self.allow(Self::READ).then_some(Access {
            write: self.allow(Self::WRITE),
            execute: self.allow(Self::EXECUTE),
        })
    }
}

impl From<Access> for Rights {
    fn from(access: Access) -> Self {
        let bit = |set, bit| if set { bit } else { 0 };
        Self(ACCESS_READ | bit(access.write, ACCESS_WRITE) | bit(access.execute, ACCESS_EXECUTE))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub page_type: PageType,
    /// None unless the type is REG.
    pub rights: Rights,
    /// Page-aligned and in the lower half; zero for a SECS.
    pub linear: u64,
}

// The rights are in bits 2:0.
const VALID: u64 = 1 << 3;
const TCS_BUSY: u64 = 1 << 4;
const TYPE_SHIFT: u32 = 8;
const TYPE_MASK: u8 = 0xf;
const LINEAR_MASK: u64 = LOWER_HALF_END - PAGE_BYTES;
/// The enclave's slot, which is not reused while any entry names it.
const OWNER_SHIFT: u32 = 48;

pub struct Epcm(Box<[AtomicU64]>);

impl Epcm {
    pub fn new(pages: u32) -> Self {
        Self((0..pages).map(|_| AtomicU64::new(0)).collect())
    }

    pub fn heap_bytes(pages: u32) -> usize {
        pages as usize * size_of::<AtomicU64>()
    }

    pub fn pages(&self) -> u32 {
        self.0.len() as u32
    }

    /// The entry of any page number, if that page belongs to the live enclave `owner`.
    pub fn get(&self, owner: Handle, page: EpcPage) -> Option<Entry> {
        let word = self.0.get(page.0 as usize)?.load(Acquire);
        if word & VALID == 0 || (word >> OWNER_SHIFT) as u16 != owner.index() {
            return None;
        }
        Some(Entry {
            page_type: PageType::try_from((word >> TYPE_SHIFT) as u8 & TYPE_MASK).ok()?,
            rights: Rights::from_low_bits(word),
            linear: word & LINEAR_MASK,
        })
    }

    /// Gives a newly allocated page to `owner`.
    pub fn set(&self, owner: Handle, page: EpcPage, entry: Entry) {
        let word = u64::from(owner.index()) << OWNER_SHIFT
            | entry.linear
            | (entry.page_type as u64) << TYPE_SHIFT
            | VALID
            | entry.rights.bits();
        self.0[page.0 as usize].store(word, Release);
    }

    /// Takes away a page that [`Epcm::get`] found.
    pub fn clear(&self, page: EpcPage) {
        self.0[page.0 as usize].store(0, Release);
    }

    /// Claims a TCS that [`Epcm::get`] found, unless another thread has it.
    pub fn claim_tcs(&self, page: EpcPage) -> Option<TcsClaim<'_>> {
        let word = &self.0[page.0 as usize];
        let was_idle = word.fetch_or(TCS_BUSY, Acquire) & TCS_BUSY == 0;
        // Made only if it is ours: dropping a claim frees the TCS.
        was_idle.then(|| TcsClaim { page, word })
    }
}

/// The sole right to use a TCS, until it is dropped.
pub struct TcsClaim<'a> {
    pub page: EpcPage,
    word: &'a AtomicU64,
}

impl Drop for TcsClaim<'_> {
    fn drop(&mut self) {
        self.word.fetch_and(!TCS_BUSY, Release);
    }
}

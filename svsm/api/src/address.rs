//! Types for guest physical addresses, and for the linear addresses that ring 3 may map.

use core::fmt;
use core::ops::{Add, Range};

use snp::PAGE_SIZE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A guest physical address.
///
/// Holding one proves nothing, since the guest can pass any number. Code that copies from the
/// address or maps it first checks the frame's role in the monitor's frame record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Gpa(pub u64);

impl Gpa {
    pub const fn is_aligned(self, alignment: u64) -> bool {
        self.0.is_multiple_of(alignment)
    }

    /// The start of the page that holds the address.
    pub const fn page_start(self) -> Self {
        Self(self.0 - self.0 % PAGE_SIZE)
    }

    /// How many bytes lie from the address to the end of its page.
    pub const fn room_in_page(self) -> usize {
        (PAGE_SIZE - self.0 % PAGE_SIZE) as usize
    }

    /// The address `offset` bytes further, unless that overflows.
    pub fn checked_add(self, offset: u64) -> Option<Self> {
        self.0.checked_add(offset).map(Self)
    }

    /// The start of each 4 KiB page in the `size` bytes from this address, which must be
    /// page-aligned.
    pub fn pages(self, size: u64) -> impl Iterator<Item = Self> + Clone {
        (self.0..self.0 + size)
            .step_by(PAGE_SIZE as usize)
            .map(Self)
    }
}

/// For sums that are known not to overflow. Use [`Gpa::checked_add`] if the guest chose an operand
/// and nothing has checked it yet.
impl Add<u64> for Gpa {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0 + offset)
    }
}

impl fmt::Debug for Gpa {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Gpa({:#x})", self.0)
    }
}

/// Splits the `length` bytes at `start` at each page boundary. Yields the address of each part, and
/// its range within those bytes. Addresses wrap around.
pub fn page_parts(start: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    core::iter::from_fn(move || {
        let address = start.wrapping_add(done as u64);
        let part = done..length.min(done + Gpa(address).room_in_page());
        done = part.end;
        (!part.is_empty()).then_some((address, part))
    })
}

/// The end of the lower half of the linear address space, which is all that ring 3 may map.
pub const USER_END: u64 = 1 << 47;

/// The linear address of a page of ring 3. Holding one proves that it is page-aligned and below
/// [`USER_END`], so it cannot name any part of the monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserPage(u64);

impl UserPage {
    /// The page that holds `linear`, if that is in the lower half.
    pub const fn containing(linear: u64) -> Option<Self> {
        if linear < USER_END {
            Some(Self(linear - linear % PAGE_SIZE))
        } else {
            None
        }
    }

    pub const fn start(self) -> u64 {
        self.0
    }
}

/// A range of [`UserPage`]s, which may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserRange {
    start: u64,
    end: u64,
}

impl UserRange {
    /// All of the lower half.
    pub const ALL: Self = Self {
        start: 0,
        end: USER_END,
    };

    /// Returns `None` unless the range consists of whole pages of the lower half.
    pub fn new(Range { start, end }: Range<u64>) -> Option<Self> {
        let is_valid = start <= end && end <= USER_END && (start | end).is_multiple_of(PAGE_SIZE);
        is_valid.then_some(Self { start, end })
    }

    pub fn addresses(self) -> Range<u64> {
        self.start..self.end
    }
}

impl From<UserPage> for UserRange {
    fn from(UserPage(start): UserPage) -> Self {
        Self {
            start,
            end: start + PAGE_SIZE,
        }
    }
}

/// Whether the processor accepts `linear` as an address, with four levels of page tables.
pub const fn is_canonical(linear: u64) -> bool {
    linear < USER_END || linear >= USER_END.wrapping_neg()
}

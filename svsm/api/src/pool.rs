//! Private pages that a protocol can give to ring 3.

use core::ops::Range;

use crate::address::Gpa;

/// The place of a page in its pool, counted from the start.
///
/// It gives no access to the page, so it is safe to take one from the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageNumber(pub u32);

/// No page of the pool is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfPages;

/// One contiguous range of memory that neither the host nor the guest can reach.
pub trait PagePool {
    /// An allocated page. It can be neither copied nor made from a number, so only its owner can
    /// read, write, map or free the page. Page tables come from the same pool, but never have this
    /// type. Dropping it leaks the page.
    type Page: Send + Sync;

    /// The physical addresses of the pool.
    fn pool_range(&self) -> Range<Gpa>;
    /// How many pages are free.
    fn free_page_count(&self) -> u32;
    /// Takes a page of zeros.
    fn allocate_page(&self) -> Result<Self::Page, OutOfPages>;
    /// Wipes and returns a page, which no address space may still map.
    fn free_page(&self, page: Self::Page);
    /// The number by which the page can be named to the guest.
    fn page_number(&self, page: &Self::Page) -> PageNumber;
    /// Copies from within the page. Ring 3 may be writing it meanwhile, so check only the copy.
    fn read_page(&self, page: &Self::Page, offset: usize, into: &mut [u8]);
    /// Copies to within the page.
    fn write_page(&self, page: &Self::Page, offset: usize, from: &[u8]);
}

//! The pool of pages for ring 3 and for its page tables.
//!
//! An allocated page is a [`DataPage`] or a [`TablePage`]. Neither can be copied, or made from a
//! number outside this crate, and only the first can be read, written or mapped. So no mistake in
//! safe code can give ring 3 or the guest a way to write a page table.

use core::arch::asm;
use core::num::NonZeroU32;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use snp::PAGE_SIZE;
use spin::mutex::SpinMutex;
use svsm_api::address::Gpa;
use svsm_api::pool::{OutOfPages, PageNumber};
use svsm_core::frames::Frames;

const END_OF_LIST: u32 = u32::MAX;

/// The ownership of a page that ring 3 may be given.
#[derive(Debug)]
#[must_use = "dropping a page leaks it"]
pub struct DataPage {
    number: u32,
    /// In any other pool, that number could be a page table's.
    pool: NonZeroU32,
}

impl DataPage {
    /// The page's place in the pool.
    pub fn number(&self) -> PageNumber {
        PageNumber(self.number)
    }
}

/// The ownership of a page that holds a page table.
#[must_use = "dropping a page leaks it"]
pub(crate) struct TablePage(u32);

/// A page table of any level.
pub(crate) type Table = [AtomicU64; 512];

struct Free {
    /// Wiped pages, linked through their first four bytes.
    list: u32,
    /// From this page on, none has been used or wiped yet.
    untouched: u32,
    count: u32,
}

/// The pool. Its lock is innermost: nothing is taken while it is held.
pub struct Pool {
    id: NonZeroU32,
    range: Range<Gpa>,
    /// Where the monitor finds the first page.
    start: *mut u8,
    pub(crate) frames: Frames<'static>,
    free: SpinMutex<Free>,
}

// SAFETY: the pointer never changes, and its memory is reached only by `copy` and by atomics.
unsafe impl Sync for Pool {}

impl Pool {
    /// Makes a pool whose pages are all free.
    ///
    /// # Safety
    /// `start` must be page-aligned, and lead for good to all of `range`, which is validated, closed
    /// to the guest, and used for nothing else. `frames` must be the record that the guest's calls
    /// obey, with the role `Pool` for that range.
    pub unsafe fn new(range: Range<Gpa>, start: *mut u8, frames: Frames<'static>) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let count = u32::try_from((range.end.0 - range.start.0) / PAGE_SIZE);
        Self {
            id: NonZeroU32::new(NEXT_ID.fetch_add(1, Relaxed)).expect("there are few pools"),
            range,
            start,
            frames,
            free: SpinMutex::new(Free {
                list: END_OF_LIST,
                untouched: 0,
                count: count.expect("the pool is under 16 TiB"),
            }),
        }
    }

    /// The physical addresses of the pool.
    pub fn range(&self) -> Range<Gpa> {
        self.range.clone()
    }

    /// How many pages are free.
    pub fn free_pages(&self) -> u32 {
        self.free.lock().count
    }

    /// The number of the page at a physical address, if that is in the pool.
    pub fn number_at(&self, address: Gpa) -> Option<PageNumber> {
        let number = || PageNumber(((address.0 - self.range.start.0) / PAGE_SIZE) as u32);
        self.range.contains(&address).then(number)
    }

    /// Takes a page of zeros.
    pub fn allocate(&self) -> Result<DataPage, OutOfPages> {
        let pool = self.id;
        self.take().map(|number| DataPage { number, pool })
    }

    /// Wipes and returns a page.
    ///
    /// # Panics
    /// If a space still maps it. Ring 3 could then write the page table that it may become.
    pub fn free(&self, page: DataPage) {
        let is_mapped = self.frames.is_pinned(self.address(&page));
        assert!(!is_mapped, "a page is freed while it is mapped");
        self.give_back(self.own(&page));
    }

    /// The physical address of a page.
    pub fn address(&self, page: &DataPage) -> Gpa {
        self.address_of(self.own(page))
    }

    /// Copies from within a page. Ring 3 may be writing it meanwhile.
    pub fn read(&self, page: &DataPage, offset: usize, into: &mut [u8]) {
        self.read_at(self.own(page), offset, into);
    }

    /// Copies to within a page.
    pub fn write(&self, page: &DataPage, offset: usize, from: &[u8]) {
        self.write_at(self.own(page), offset, from);
    }

    /// Takes a page table with no entry.
    pub(crate) fn allocate_table(&self) -> Result<TablePage, OutOfPages> {
        self.take().map(TablePage)
    }

    pub(crate) fn free_table(&self, table: TablePage) {
        self.give_back(table.0);
    }

    pub(crate) fn table_address(&self, table: &TablePage) -> Gpa {
        self.address_of(table.0)
    }

    /// Gives a table up to the entry that will name its address.
    pub(crate) fn leak_table(&self, table: TablePage) -> Gpa {
        self.address_of(table.0)
    }

    /// Takes a table back from the entry that named it.
    ///
    /// # Safety
    /// `address` must come from [`Self::leak_table`], and nothing may refer to the table any more.
    pub(crate) unsafe fn reclaim_table(&self, address: Gpa) -> TablePage {
        TablePage(self.number_at(address).expect("tables are in the pool").0)
    }

    /// The entries of the table at `address`.
    ///
    /// # Safety
    /// The page must be a table, and not be freed for as long as the result is in use.
    pub(crate) unsafe fn table_at(&self, address: Gpa) -> &Table {
        let offset = (address.0 - self.range.start.0) as usize;
        // SAFETY: the page is aligned and in the pool, and while it is a table only atomics touch it.
        unsafe { &*self.start.add(offset).cast() }
    }

    fn own(&self, page: &DataPage) -> u32 {
        assert!(page.pool == self.id, "the page is another pool's");
        page.number
    }

    fn address_of(&self, page: u32) -> Gpa {
        self.range.start + u64::from(page) * PAGE_SIZE
    }

    /// A pointer to `length` bytes within one page.
    fn bytes(&self, page: u32, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= PAGE_SIZE as usize && length <= PAGE_SIZE as usize - offset);
        (self.start).wrapping_add(page as usize * PAGE_SIZE as usize + offset)
    }

    fn read_at(&self, page: u32, offset: usize, into: &mut [u8]) {
        let from = self.bytes(page, offset, into.len());
        // SAFETY: the callers hold the page, which is no table. The destination is a slice.
        unsafe { copy(into.as_mut_ptr(), from, into.len()) };
    }

    fn write_at(&self, page: u32, offset: usize, from: &[u8]) {
        let to = self.bytes(page, offset, from.len());
        // SAFETY: the callers hold the page, which is no table. The source is a slice.
        unsafe { copy(to, from.as_ptr(), from.len()) };
    }

    fn wipe(&self, page: u32) {
        self.write_at(page, 0, &[0; PAGE_SIZE as usize]);
    }

    fn take(&self) -> Result<u32, OutOfPages> {
        let mut free = self.free.lock();
        free.count = free.count.checked_sub(1).ok_or(OutOfPages)?;
        if free.list == END_OF_LIST {
            let page = free.untouched;
            free.untouched += 1;
            drop(free);
            self.wipe(page);
            return Ok(page);
        }
        let (page, mut link) = (free.list, [0; 4]);
        self.read_at(page, 0, &mut link);
        self.write_at(page, 0, &[0; 4]);
        free.list = u32::from_le_bytes(link);
        Ok(page)
    }

    fn give_back(&self, page: u32) {
        self.wipe(page);
        let mut free = self.free.lock();
        self.write_at(page, 0, &free.list.to_le_bytes());
        free.list = page;
        free.count += 1;
    }
}

/// Copies memory that another vCPU may be changing. Rust's own copies assume that nothing does, so
/// the compiler could drop one and read the source again later, after it has been checked.
///
/// # Safety
/// The source must be readable, and the destination writable and free of other references.
unsafe fn copy(to: *mut u8, from: *const u8, length: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        asm!(
            "rep movsq",
            "mov rcx, {rest}",
            "rep movsb",
            rest = in(reg) length % 8,
            inout("rcx") length / 8 => _,
            inout("rdi") to => _,
            inout("rsi") from => _,
            options(nostack, preserves_flags),
        );
    }
}

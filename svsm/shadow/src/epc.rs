//! The EPC: the pages of enclaves and of their page tables.

use core::ops::Range;

use sgx_protocol::platform::{EpcPage, OutOfEpc};
use snp::PAGE_SIZE;
use spin::mutex::SpinMutex;

const END_OF_LIST: u32 = u32::MAX;
const FEW_WORDS: usize = 16;

struct Free {
    /// Wiped pages, linked through their first four bytes.
    list: u32,
    /// From this page on, none has been used or wiped yet.
    untouched: u32,
    count: u32,
}

/// The pool. Its lock is innermost: nothing is taken while it is held.
pub struct Epc {
    /// Its physical addresses.
    pub range: Range<u64>,
    /// Where the monitor finds its first page.
    start: *mut u8,
    /// Where it would find physical address zero, if all memory were mapped as the EPC is.
    pub(crate) origin: *mut u8,
    pages: u32,
    free: SpinMutex<Free>,
}

// SAFETY: the pointers never change, and their memory is reached only by copies and atomics.
unsafe impl Sync for Epc {}

impl Epc {
    /// # Safety
    /// `start` must be page-aligned, and lead for good to the whole range, which is validated,
    /// closed to the guest, and used for nothing else.
    pub unsafe fn new(range: Range<u64>, start: *mut u8) -> Self {
        let count = ((range.end - range.start) / PAGE_SIZE) as u32;
        Self {
            origin: start.wrapping_sub(range.start as usize),
            range,
            start,
            pages: count,
            free: SpinMutex::new(Free {
                list: END_OF_LIST,
                untouched: 0,
                count,
            }),
        }
    }

    /// The physical address of a page.
    pub fn address(&self, page: EpcPage) -> u64 {
        assert!(page.0 < self.pages);
        self.range.start + u64::from(page.0) * PAGE_SIZE
    }

    /// The page at a physical address, if that is in the EPC.
    #[inline(always)]
    pub fn page_at(&self, address: u64) -> Option<EpcPage> {
        let page = address.wrapping_sub(self.range.start) / PAGE_SIZE;
        (page < self.pages.into()).then_some(EpcPage(page as u32))
    }

    /// A pointer to `length` bytes within one page.
    #[inline(always)]
    fn bytes(&self, page: EpcPage, offset: usize, length: usize) -> *mut u8 {
        assert!(page.0 < self.pages && offset + length <= PAGE_SIZE as usize);
        (self.start).wrapping_add(page.0 as usize * PAGE_SIZE as usize + offset)
    }

    /// Copies from a page. An enclave's thread may be writing it meanwhile.
    #[inline(always)]
    pub fn read(&self, page: EpcPage, offset: usize, into: &mut [u8]) {
        let from = self.bytes(page, offset, into.len());
        // A few words, such as a TCS's, can then stay in registers.
        if let (words, []) = into.as_chunks_mut::<8>()
            && words.len() <= FEW_WORDS
            && offset.is_multiple_of(8)
        {
            for (index, word) in words.iter_mut().enumerate() {
                // SAFETY: the word is aligned, and one of those that `bytes` checked.
                *word = unsafe { from.cast::<u64>().add(index).read_volatile() }.to_ne_bytes();
            }
            return;
        }
        // SAFETY: `bytes` stays within the EPC, into which no slice points.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        // The copy must not be elided in favour of reading the page again later.
        core::hint::black_box(into);
    }

    /// Copies to a page.
    #[inline(always)]
    pub fn write(&self, page: EpcPage, offset: usize, from: &[u8]) {
        // SAFETY: as in `read`.
        unsafe {
            self.bytes(page, offset, from.len())
                .copy_from_nonoverlapping(from.as_ptr(), from.len())
        };
    }

    fn wipe(&self, page: EpcPage) {
        self.write(page, 0, &[0; PAGE_SIZE as usize]);
    }

    /// How many pages are free.
    pub fn free_pages(&self) -> u32 {
        self.free.lock().count
    }

    /// Takes a page of zeros.
    pub fn allocate(&self) -> Result<EpcPage, OutOfEpc> {
        let mut free = self.free.lock();
        free.count = free.count.checked_sub(1).ok_or(OutOfEpc)?;
        if free.list == END_OF_LIST {
            let page = EpcPage(free.untouched);
            free.untouched += 1;
            drop(free);
            self.wipe(page);
            return Ok(page);
        }
        let (page, mut link) = (EpcPage(free.list), [0; 4]);
        self.read(page, 0, &mut link);
        self.write(page, 0, &[0; 4]);
        free.list = u32::from_le_bytes(link);
        Ok(page)
    }

    /// Wipes and returns an allocated page.
    pub fn release(&self, page: EpcPage) {
        self.wipe(page);
        let mut free = self.free.lock();
        self.write(page, 0, &free.list.to_le_bytes());
        free.list = page.0;
        free.count += 1;
    }
}

//! The EPC map (SDM 38.19). It owns every page of every enclave, and says what each is to that
//! enclave.
//!
//! A page number gives no access. It becomes a [`Page`] in two ways, and both check the owner:
//! as a [`LockedPage`] under the enclave's lock, or as a [`Pin`] without it.
//!
//! An entry is one atomic word, so readers take no lock. It is written under its enclave's lock,
//! after the page's content. Free pages and page tables have no entry.

use alloc::boxed::Box;
use core::ops::Deref;

use sgx_isa::{PageType, SecinfoFlags};
use spin::RwLock;
use svsm_api::address::USER_END;
use svsm_api::pool::{PageNumber, PagePool};
use zerocopy::{FromBytes, IntoBytes};

use crate::arch::page::{PAGE_BYTES, page_start};
use crate::arch::secinfo::{Change, Rights, Secinfo};
use crate::state::pins::{Count, PinnedEntry};
use crate::state::table::EnclaveHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub page_type: PageType,
    /// None unless the type is REG.
    pub rights: Rights,
    pub change: Change,
    /// Page-aligned and in the lower half; zero for a SECS or a version array.
    pub linear: u64,
    /// On its way out of the EPC.
    pub blocked: bool,
    /// A mapping or a pin from before the last EBLOCK, EMODPR or EMODT may still exist.
    pub untracked: bool,
}

impl Entry {
    pub fn new(page_type: PageType, rights: Rights, linear: u64) -> Self {
        Self {
            page_type,
            rights,
            change: Change::None,
            linear,
            blocked: false,
            untracked: false,
        }
    }

    pub fn from_secinfo(secinfo: Secinfo, linear: u64) -> Option<Self> {
        Some(Self {
            change: secinfo.change(),
            ..Self::new(secinfo.page_type()?, secinfo.rights(), linear)
        })
    }

    pub fn secinfo(self) -> Secinfo {
        Secinfo::new(self.page_type, self.rights, self.change)
    }

    /// Whether it is part of the enclave's range.
    pub fn has_address(self) -> bool {
        !matches!(self.page_type, PageType::Secs | PageType::Va)
    }

    /// Whether it is the page that holds `linear`.
    pub fn is_at(self, linear: u64) -> bool {
        self.has_address() && self.linear == page_start(linear)
    }

    /// Whether the enclave has agreed to the page and to its type.
    pub fn is_accepted(self) -> bool {
        !matches!(self.change, Change::Pending | Change::Modified)
    }

    /// Whether the enclave's own accesses may do this.
    pub fn allows(self, wanted: Rights) -> bool {
        self.is_accepted() && self.rights.allow(wanted)
    }
}

// The low twelve bits are SECINFO.FLAGS, in which bits 6 and 7 are reserved.
const SECINFO_MASK: u64 = PAGE_BYTES - 1;
const VALID: u64 = 1 << 6;
const BLOCKED: u64 = 1 << 7;
const LINEAR_MASK: u64 = USER_END - PAGE_BYTES;
const UNTRACKED: u64 = USER_END;
/// The enclave's slot, which is not reused while any entry names it.
const OWNER_SHIFT: u32 = 48;

fn encode(owner: EnclaveHandle, entry: Entry) -> u64 {
    let bit = |set, bit| if set { bit } else { 0 };
    u64::from(owner.index()) << OWNER_SHIFT
        | bit(entry.untracked, UNTRACKED)
        | entry.linear
        | bit(entry.blocked, BLOCKED)
        | VALID
        | entry.secinfo().bits()
}

fn decode(owner: EnclaveHandle, word: u64) -> Option<Entry> {
    if word & VALID == 0 || (word >> OWNER_SHIFT) as u16 != owner.index() {
        return None;
    }
    let secinfo = Secinfo::from_known_bits(word & SECINFO_MASK);
    Some(Entry {
        blocked: word & BLOCKED != 0,
        untracked: word & UNTRACKED != 0,
        ..Entry::from_secinfo(secinfo, word & LINEAR_MASK)?
    })
}

/// The lock only lets Rust see the ownership, and nobody waits for it: a page is inserted and removed
/// under its enclave's lock, while no pin on it can succeed.
type PageSlot<M> = RwLock<Option<<M as PagePool>::Page>>;

/// Both tables go by page number. They are two allocations because some monitors limit the size of one.
pub struct Epcm<M: PagePool> {
    entries: Box<[PinnedEntry]>,
    pages: Box<[PageSlot<M>]>,
}

impl<M: PagePool> Epcm<M> {
    pub(super) fn new(pages: u32) -> Self {
        Self {
            entries: (0..pages).map(|_| PinnedEntry::default()).collect(),
            pages: (0..pages).map(|_| RwLock::new(None)).collect(),
        }
    }

    pub(super) fn heap_bytes(pages: u32) -> usize {
        pages as usize * (size_of::<PinnedEntry>() + size_of::<PageSlot<M>>())
    }

    pub fn pages(&self) -> u32 {
        self.entries.len() as u32
    }

    /// The entry of any page number, if that page belongs to the live enclave `owner`. Without the
    /// enclave's lock it may be stale at once.
    pub fn entry(&self, owner: EnclaveHandle, number: PageNumber) -> Option<Entry> {
        decode(owner, self.entries.get(number.0 as usize)?.load())
    }

    /// The page with any number, if it belongs to `owner`, whose lock the caller holds.
    pub(super) fn get(
        &self,
        owner: EnclaveHandle,
        number: PageNumber,
    ) -> Option<LockedPage<'_, M>> {
        Some(LockedPage {
            entry: self.entry(owner, number)?,
            page: Page(&self.pages[number.0 as usize]),
            word: &self.entries[number.0 as usize],
            owner,
        })
    }

    /// Gives a newly allocated page to `owner`, whose lock the caller holds.
    pub(super) fn insert(
        &self,
        pool: &M,
        owner: EnclaveHandle,
        page: M::Page,
        entry: Entry,
    ) -> PageNumber {
        let number = pool.page_number(&page);
        *self.pages[number.0 as usize].write() = Some(page);
        self.entries[number.0 as usize].store(encode(owner, entry));
        number
    }

    /// Pins any page number, if that page is `owner`'s, has this type, holds `linear` and allows
    /// `wanted`. It must also be accepted, and neither blocked nor untracked. Pin only for a call
    /// that holds one of the enclave's address spaces.
    pub fn pin(
        &self,
        owner: EnclaveHandle,
        number: PageNumber,
        page_type: PageType,
        linear: u64,
        wanted: Rights,
    ) -> Option<Pin<'_, M>> {
        // The page may have more rights than are wanted, and the enclave need not have accepted a
        // restriction yet. In every other bit, its entry must be exactly this one.
        let ignored = Rights::ALL.bits() & !wanted.bits() | SecinfoFlags::PR.bits();
        let expected = encode(owner, Entry::new(page_type, wanted, page_start(linear)));
        let is_wanted = |word| linear < USER_END && word & !ignored == expected;
        Some(Pin {
            count: self.entries.get(number.0 as usize)?.pin(is_wanted)?,
            page: Page(&self.pages[number.0 as usize]),
        })
    }
}

/// A page that has been checked to be an enclave's, and stays so for as long as this exists.
pub struct Page<'a, M: PagePool>(&'a PageSlot<M>);

impl<M: PagePool> Page<'_, M> {
    /// Lends the page to the monitor.
    pub fn with<T>(&self, work: impl FnOnce(&M::Page) -> T) -> T {
        work((self.0.read().as_ref()).expect("an entry has its page"))
    }

    pub fn read(&self, pool: &M, offset: usize, into: &mut [u8]) {
        self.with(|page| pool.read_page(page, offset, into));
    }

    pub fn write(&self, pool: &M, offset: usize, from: &[u8]) {
        self.with(|page| pool.write_page(page, offset, from));
    }

    /// Copies a structure out of the page.
    pub fn load<T: FromBytes + IntoBytes>(&self, pool: &M, offset: usize) -> T {
        let mut value = T::new_zeroed();
        self.read(pool, offset, value.as_mut_bytes());
        value
    }
}

/// A page of an enclave whose lock is held.
pub struct LockedPage<'a, M: PagePool> {
    page: Page<'a, M>,
    word: &'a PinnedEntry,
    owner: EnclaveHandle,
    pub entry: Entry,
}

impl<M: PagePool> LockedPage<'_, M> {
    /// Replaces the page's entry.
    pub fn set(self, entry: Entry) {
        self.word.store(encode(self.owner, entry));
    }

    pub fn is_pinned(&self) -> bool {
        self.word.is_pinned()
    }

    /// Takes the page from its enclave. Nothing may have it pinned or mapped.
    pub(super) fn remove(self) -> M::Page {
        self.word.store(0);
        (self.page.0.write().take()).expect("an entry has its page")
    }
}

impl<'a, M: PagePool> Deref for LockedPage<'a, M> {
    type Target = Page<'a, M>;

    fn deref(&self) -> &Page<'a, M> {
        &self.page
    }
}

/// The right to use a page as it was pinned, without the enclave's lock: until it is dropped,
/// ETRACK does not finish with that page.
pub struct Pin<'a, M: PagePool> {
    page: Page<'a, M>,
    count: Count<'a>,
}

impl<M: PagePool> Pin<'_, M> {
    /// Makes this the only thread in a TCS, unless there is another.
    pub fn claim_tcs(self) -> Option<Self> {
        Some(Self {
            count: self.count.make_exclusive()?,
            page: self.page,
        })
    }
}

impl<'a, M: PagePool> Deref for Pin<'a, M> {
    type Target = Page<'a, M>;

    fn deref(&self) -> &Page<'a, M> {
        &self.page
    }
}

//! The EPC map: what each page of the EPC is to its enclave, and who is using it.
//!
//! An entry is one atomic word, so readers take no lock. It is written under its
//! enclave's lock, after the page's content. Free pages and those that the
//! platform uses for shadow tables have no entry.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use sgx_isa::{PageType, SecinfoFlags};

use crate::arch::{LOWER_HALF_END, PAGE_BYTES, page_start};
use crate::platform::EpcPage;
use crate::secinfo::{Change, Rights, Secinfo};
use crate::table::Handle;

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
        !matches!(self.change, Change::Added | Change::Retyped)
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
const LINEAR_MASK: u64 = LOWER_HALF_END - PAGE_BYTES;
const UNTRACKED: u64 = LOWER_HALF_END;
/// The enclave's slot, which is not reused while any entry names it.
const OWNER_SHIFT: u32 = 48;

#[inline(always)]
fn encode(owner: Handle, entry: Entry) -> u64 {
    let bit = |set, bit| if set { bit } else { 0 };
    u64::from(owner.index()) << OWNER_SHIFT
        | bit(entry.untracked, UNTRACKED)
        | entry.linear
        | bit(entry.blocked, BLOCKED)
        | VALID
        | entry.secinfo().bits()
}

/// Above any count of pins, of which a vCPU holds a handful.
const TCS_BUSY: u32 = 1 << 30;

#[derive(Default)]
struct Record {
    entry: AtomicU64,
    pins: AtomicU32,
}

pub struct Epcm(Box<[Record]>);

impl Epcm {
    pub fn new(pages: u32) -> Self {
        Self((0..pages).map(|_| Record::default()).collect())
    }

    pub fn heap_bytes(pages: u32) -> usize {
        pages as usize * size_of::<Record>()
    }

    pub fn pages(&self) -> u32 {
        self.0.len() as u32
    }

    /// The entry of any page number, if that page belongs to the live enclave `owner`.
    /// It stays true only under the enclave's lock.
    pub fn get(&self, owner: Handle, page: EpcPage) -> Option<Entry> {
        let word = self.0.get(page.0 as usize)?.entry.load(SeqCst);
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

    /// Gives a newly allocated page to `owner`, or changes one that it has.
    pub fn set(&self, owner: Handle, page: EpcPage, entry: Entry) {
        (self.0[page.0 as usize].entry).store(encode(owner, entry), SeqCst);
    }

    /// Takes away a page that [`Epcm::get`] found.
    pub fn clear(&self, page: EpcPage) {
        self.0[page.0 as usize].entry.store(0, Release);
    }

    /// Pins any page number, if that page is `owner`'s, has this type, holds `linear` and allows
    /// `wanted`. It must also be accepted, and neither blocked nor untracked.
    ///
    /// This counts and then looks, while ETRACK looks at the count after the entry was
    /// written. So either the pin fails, or ETRACK sees it.
    #[inline(always)]
    pub fn pin(
        &self,
        owner: Handle,
        page: EpcPage,
        page_type: PageType,
        linear: u64,
        wanted: Rights,
    ) -> Option<Pin<'_>> {
        // Only a further right, and a restriction that awaits acceptance, make no difference.
        let ignored = Rights::ALL.bits() & !wanted.bits() | SecinfoFlags::PR.bits();
        let expected = encode(owner, Entry::new(page_type, wanted, page_start(linear)));
        let Record { entry, pins } = self.0.get(page.0 as usize)?;
        pins.fetch_add(1, SeqCst);
        let pin = Pin {
            page,
            pins,
            share: 1,
        };
        (linear < LOWER_HALF_END && entry.load(SeqCst) & !ignored == expected).then_some(pin)
    }

    pub fn is_pinned(&self, page: EpcPage) -> bool {
        self.0[page.0 as usize].pins.load(SeqCst) != 0
    }
}

/// The right to use a page as it was pinned, without the enclave's lock: until it is dropped,
/// ETRACK does not finish with that page. Pin only for a call that holds an address space.
pub struct Pin<'a> {
    pub page: EpcPage,
    pins: &'a AtomicU32,
    /// What it has added to `pins`.
    share: u32,
}

impl Pin<'_> {
    /// Makes this the only thread in a TCS, unless there is another.
    pub fn claim_tcs(mut self) -> Option<Self> {
        if self.pins.fetch_or(TCS_BUSY, Acquire) & TCS_BUSY != 0 {
            return None;
        }
        self.share |= TCS_BUSY;
        Some(self)
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.pins.fetch_sub(self.share, Release);
    }
}

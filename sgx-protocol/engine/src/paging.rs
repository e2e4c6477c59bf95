//! EPC paging: pages leave for guest memory encrypted, and come back only as they left.
//!
//! Each eviction draws a version that is never drawn again. It is the AES-GCM nonce, and stays
//! behind in a version array, from which loading takes it. So only the latest copy of a page
//! loads, and only once.

use core::mem::offset_of;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use nestedsgx_abi::code::{Detail, SgxError};
use nestedsgx_abi::pages::{Epa, PageList, Paging, PagingEntry, Pcmd, VERSION_SLOTS};
use sgx_isa::PageType;
use zerocopy::{IntoBytes, transmute};
use zeroize::Zeroizing;

use crate::arch::{PAGE_SIZE, load};
use crate::enclave::Enclave;
use crate::engine::Engine;
use crate::epcm::Entry;
use crate::error::{Error, Result, check, check_sgx};
use crate::platform::{EpcPage, Platform};
use crate::primitives::Gcm;
use crate::request::Item;
use crate::secinfo::{Rights, Secinfo};
use crate::table::Handle;

/// What an empty slot holds. No page is encrypted under it.
const NO_VERSION: u64 = 0;

/// This boot's paging key.
pub struct Cipher {
    key: Zeroizing<[u8; 32]>,
    /// At a billion evictions a second, it would wrap after five centuries.
    next_version: AtomicU64,
}

impl Cipher {
    pub fn new(platform: &impl Platform) -> Self {
        let mut cipher = Self {
            key: Zeroizing::default(),
            next_version: AtomicU64::new(NO_VERSION + 1),
        };
        platform.random(&mut *cipher.key);
        cipher
    }

    /// Binds a page to its enclave, its version, its address and its flags.
    fn gcm(&self, owner: Handle, version: u64, linear: u64, flags: u64) -> Gcm<'_> {
        Gcm {
            key: &self.key,
            nonce: transmute!([version as u32, (version >> 32) as u32, 0]),
            header: transmute!([owner.0, linear, flags]),
        }
    }
}

/// A place in a version array, and what it holds.
struct Slot {
    array: EpcPage,
    offset: usize,
    version: u64,
}

impl<P: Platform> Engine<P> {
    pub(crate) fn epa(&self, cpu: &mut P::Cpu, request: &mut Epa) -> Result {
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, _) = locked.get()?;
        let page = self.platform.allocate_epc()?;
        let entry = Entry::new(PageType::Va, Rights::NONE, 0);
        self.adopt(enclave, handle, page, entry);
        request.page = page.0;
        Ok(())
    }

    pub(crate) fn eblock(&self, cpu: &mut P::Cpu, request: &mut PageList) -> Result {
        let handle = Handle(request.enclave);
        self.for_each_page(cpu, handle, batch!(request), |_, _, page| {
            let mut entry = (self.epcm.get(handle, page))
                .ok_or(Error::Sgx(SgxError::PG_INVLD, Detail::PAGE_OWNER))?;
            let is_secs = entry.page_type == PageType::Secs;
            check_sgx(!is_secs, SgxError::PG_IS_SECS, Detail::PAGE_TYPE)?;
            check_sgx(
                entry.has_address(),
                SgxError::NOTBLOCKABLE,
                Detail::PAGE_TYPE,
            )?;
            check_sgx(!entry.blocked, SgxError::BLKSTATE, Detail::PAGE_BLOCKED)?;
            (entry.blocked, entry.untracked) = (true, true);
            self.epcm.set(handle, page, entry);
            Ok(())
        })
    }

    pub(crate) fn ewb(&self, cpu: &mut P::Cpu, request: &mut Paging) -> Result {
        let handle = Handle(request.enclave);
        self.for_each_paged(cpu, request, |cpu, enclave, item, slot| {
            let page = EpcPage(item.entry.page);
            let entry = self.owned(handle, page)?;
            check(entry.has_address(), Detail::PAGE_TYPE)?;
            check_sgx(
                entry.blocked,
                SgxError::PAGE_NOT_BLOCKED,
                Detail::PAGE_NOT_BLOCKED,
            )?;
            check_sgx(
                !entry.untracked,
                SgxError::NOT_TRACKED,
                Detail::PAGE_UNTRACKED,
            )?;
            check_sgx(
                slot.version == NO_VERSION,
                SgxError::VA_SLOT_OCCUPIED,
                Detail::VERSION_OCCUPIED,
            )?;

            let mut content: [u8; PAGE_SIZE] = load(&self.platform, page, 0);
            let version = self.cipher.next_version.fetch_add(1, Relaxed);
            let (linear, flags) = (entry.linear, entry.secinfo().bits());
            let gcm = self.cipher.gcm(handle, version, linear, flags);
            let mac = transmute!(self.platform.encrypt(cpu, &gcm, &mut content));
            let pcmd = Pcmd { linear, flags, mac };
            self.write_page(item.entry.content, &content)?;
            self.answer(&item, offset_of!(PagingEntry, pcmd), &pcmd)?;

            // The guest has the copy. Until now a failure left one that can never load.
            self.platform
                .write_epc(slot.array, slot.offset, version.as_bytes());
            self.disown(enclave, page);
            self.counters.pages_evicted.count();
            Ok(())
        })
    }

    pub(crate) fn eldu(&self, cpu: &mut P::Cpu, request: &mut Paging) -> Result {
        let handle = Handle(request.enclave);
        self.for_each_paged(cpu, request, |cpu, enclave, item, slot| {
            let mut content = [0; PAGE_SIZE];
            self.read_page(item.entry.content, &mut content)?;
            let Pcmd { linear, flags, mac } = item.entry.pcmd;
            let gcm = self.cipher.gcm(handle, slot.version, linear, flags);
            let genuine = self
                .platform
                .decrypt(cpu, &gcm, &mut content, &transmute!(mac));
            let entry = Entry::from_secinfo(Secinfo::from_known_bits(flags), linear)
                .filter(|_| genuine)
                .ok_or(Error::Sgx(SgxError::MAC_COMPARE_FAIL, Detail::PAGE_MAC))?;
            let page = self.allocate_for(&item, offset_of!(PagingEntry, page))?;

            self.platform
                .write_epc(slot.array, slot.offset, NO_VERSION.as_bytes());
            self.platform.write_epc(page, 0, &content);
            self.adopt(enclave, handle, page, entry);
            self.counters.pages_loaded.count();
            Ok(())
        })
    }

    /// Runs `step` on each entry and its version slot, with the enclave's lock held.
    fn for_each_paged(
        &self,
        cpu: &mut P::Cpu,
        request: &mut Paging,
        step: impl Fn(&mut P::Cpu, &mut Enclave, Item<PagingEntry>, Slot) -> Result,
    ) -> Result {
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, _) = locked.get()?;
        self.for_each(cpu, batch!(request), |cpu, item: Item<PagingEntry>| {
            check(item.entry.reserved == [0; 3], Detail::REQUEST_RESERVED)?;
            let (array, index) = (EpcPage(item.entry.version_page), item.entry.version_slot);
            let is_array = |entry: Entry| entry.page_type == PageType::Va;
            check(
                self.epcm.get(handle, array).is_some_and(is_array) && index < VERSION_SLOTS,
                Detail::VERSION_SLOT,
            )?;
            let offset = index as usize * size_of::<u64>();
            let slot = Slot {
                array,
                offset,
                version: load(&self.platform, array, offset),
            };
            step(cpu, enclave, item, slot)
        })
    }
}

//! EPC paging: pages leave for guest memory encrypted, and come back only as they left.
//!
//! Each eviction draws a version that is never drawn again. It is the AES-GCM nonce, and stays
//! behind in a version array, from which loading takes it. So only the latest copy of a page
//! loads, and only once.

use core::mem::offset_of;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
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
use crate::request::Item;
use crate::secinfo::{Rights, Secinfo};
use crate::table::Handle;

/// What an empty slot holds. No page is encrypted under it.
const NO_VERSION: u64 = 0;

/// This boot's paging key.
pub struct Cipher {
    gcm: Aes256Gcm,
    /// At a billion evictions a second, it would wrap after five centuries.
    next_version: AtomicU64,
}

impl Cipher {
    pub fn new(platform: &impl Platform) -> Self {
        let mut key = Zeroizing::new([0; 32]);
        platform.random(&mut *key);
        Self {
            gcm: Aes256Gcm::new((&*key).into()),
            next_version: AtomicU64::new(NO_VERSION + 1),
        }
    }

    /// Encrypts `content` in place. Returns its version, and what loading it needs besides.
    fn seal(&self, owner: Handle, entry: Entry, content: &mut [u8]) -> (u64, Pcmd) {
        let version = self.next_version.fetch_add(1, Relaxed);
        let mut pcmd = Pcmd {
            linear: entry.linear,
            flags: entry.secinfo().bits(),
            mac: [0; 2],
        };
        let header = Self::header(owner, &pcmd);
        let tag = (self.gcm)
            .encrypt_inout_detached(&Self::nonce(version).into(), &header, content.into())
            .expect("a page is not too long for GCM");
        pcmd.mac.as_mut_bytes().copy_from_slice(&tag);
        (version, pcmd)
    }

    /// Decrypts `content` in place, if all is as [`Cipher::seal`] left it.
    fn open(&self, owner: Handle, version: u64, pcmd: &Pcmd, content: &mut [u8]) -> Option<Entry> {
        let (nonce, header) = (Self::nonce(version), Self::header(owner, pcmd));
        let tag: [u8; 16] = transmute!(pcmd.mac);
        (self.gcm)
            .decrypt_inout_detached(&nonce.into(), &header, content.into(), &tag.into())
            .ok()?;
        Entry::from_secinfo(Secinfo::from_known_bits(pcmd.flags), pcmd.linear)
    }

    fn nonce(version: u64) -> [u8; 12] {
        transmute!([version as u32, (version >> 32) as u32, 0])
    }

    fn header(owner: Handle, pcmd: &Pcmd) -> [u8; 24] {
        transmute!([owner.0, pcmd.linear, pcmd.flags])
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
        self.for_each_paged(cpu, request, |enclave, item, slot| {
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
            let (version, pcmd) = self.cipher.seal(handle, entry, &mut content);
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
        self.for_each_paged(cpu, request, |enclave, item, slot| {
            let mut content = [0; PAGE_SIZE];
            self.read_page(item.entry.content, &mut content)?;
            let entry = (self.cipher)
                .open(handle, slot.version, &item.entry.pcmd, &mut content)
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
        step: impl Fn(&mut Enclave, Item<PagingEntry>, Slot) -> Result,
    ) -> Result {
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, _) = locked.get()?;
        self.for_each(cpu, batch!(request), |_, item: Item<PagingEntry>| {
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
            step(enclave, item, slot)
        })
    }
}

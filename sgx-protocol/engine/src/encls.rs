//! The ENCLS leaves, which build an enclave and take it apart.

use core::mem::offset_of;
use core::sync::atomic::Ordering::{Relaxed, Release};

use nestedsgx_abi::call::{EADD_MEASURE, Eadd, EaddEntry, Ecreate, Eextend, Einit, Eremove};
use nestedsgx_abi::code::{Detail, SgxError};
use sgx_isa::{PageType, Sigstruct, TcsFlags};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arch::{PAGE_BYTES, PAGE_SIZE, Secs, Tcs, is_page_aligned, is_zero, load};
use crate::enclave::{Enclave, Layout};
use crate::engine::Engine;
use crate::epcm::Entry;
use crate::error::{Error, Result, check, check_sgx};
use crate::measurement::{CHUNK_SIZE, Measurement};
use crate::platform::{EpcPage, Platform};
use crate::request::Item;
use crate::secinfo::{Change, Rights, Secinfo};
use crate::sigstruct;
use crate::table::Handle;

/// The type and the rights that a SECINFO gives to the pages of EADD.
fn new_page(secinfo: [u64; 8]) -> Result<(PageType, Rights)> {
    let secinfo = Secinfo::parse(secinfo)?;
    check(secinfo.change() == Change::None, Detail::SECINFO_RESERVED)?;
    match secinfo.page_type() {
        Some(PageType::Tcs) => Ok((PageType::Tcs, Rights::NONE)),
        Some(PageType::Reg) => Ok((PageType::Reg, secinfo.rights().check_possible()?)),
        _ => Err(Error::Invalid(Detail::SECINFO_TYPE)),
    }
}

/// The structure with which a page starts.
fn start_of<T: FromBytes + IntoBytes + Immutable>(page: &[u8; PAGE_SIZE]) -> T {
    let mut value = T::new_zeroed();
    value
        .as_mut_bytes()
        .copy_from_slice(&page[..size_of::<T>()]);
    value
}

/// Checks a new TCS and clears the fields that the processor owns.
fn prepare_tcs(page: &mut [u8; PAGE_SIZE]) -> Result {
    check(is_zero(&page[size_of::<Tcs>()..]), Detail::TCS_RESERVED)?;
    let given: Tcs = start_of(page);
    let tcs = Tcs {
        state: 0,
        flags: given.flags & !TcsFlags::DBGOPTIN.bits(),
        cssa: 0,
        aep: 0,
        ..given
    };
    page[..size_of::<Tcs>()].copy_from_slice(tcs.as_bytes());
    Ok(())
}

impl<P: Platform> Engine<P> {
    pub(crate) fn ecreate(&self, _: &mut P::Cpu, request: &mut Ecreate) -> Result {
        let mut content = [0; PAGE_SIZE];
        self.read_page(request.secs, &mut content)?;
        let secs: Secs = start_of(&content);
        let layout = Layout::of(&self.platform, &secs, &content)?;
        let handle = self.enclaves.insert(|handle, cell| {
            let page = self.platform.allocate_epc()?;
            self.platform.write_epc(page, 0, secs.as_bytes());
            let entry = Entry::new(PageType::Secs, Rights::NONE, 0);
            self.epcm.set(handle, page, entry);
            cell.initialized.store(false, Relaxed);
            // Only a call with the slot's last handle can have the lock, and it is
            // about to find that handle stale.
            *cell.enclave.lock() = Some(Enclave {
                layout,
                secs: page,
                measurement: Measurement::ecreate(secs.ssaframesize, secs.size),
                children: 0,
            });
            request.secs_page = page.0;
            Ok(())
        })?;
        request.enclave = handle.0;
        Ok(())
    }

    pub(crate) fn eadd(&self, cpu: &mut P::Cpu, request: &mut Eadd) -> Result {
        check(request.flags & !EADD_MEASURE == 0, Detail::REQUEST_RESERVED)?;
        check(is_page_aligned(request.linear), Detail::ALIGNMENT)?;
        let (page_type, rights) = new_page(request.secinfo)?;
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, cell) = locked.get()?;
        let mut content = [0; PAGE_SIZE];
        self.for_each(cpu, batch!(request), |cpu, item: Item<EaddEntry>| {
            check(item.entry.reserved == 0, Detail::REQUEST_RESERVED)?;
            self.read_page(item.entry.source, &mut content)?;
            if page_type == PageType::Tcs {
                prepare_tcs(&mut content)?;
            }
            let linear = request
                .linear
                .saturating_add(u64::from(item.index) * PAGE_BYTES);
            check(enclave.layout.contains(linear), Detail::OUTSIDE_ENCLAVE)?;
            cell.check_uninitialized()?;

            let page = self.allocate_for(&item, offset_of!(EaddEntry, page))?;

            // A measurement cannot be undone, so nothing may fail from here on.
            self.platform.write_epc(page, 0, &content);
            let offset = linear - enclave.layout.base;
            let entry = Entry::new(page_type, rights, linear);
            enclave
                .measurement
                .eadd(&self.platform, cpu, offset, entry.secinfo().bits());
            if request.flags & EADD_MEASURE != 0 {
                let offsets = (offset..).step_by(CHUNK_SIZE);
                for (offset, chunk) in offsets.zip(content.as_chunks().0) {
                    enclave
                        .measurement
                        .eextend(&self.platform, cpu, offset, chunk);
                }
            }
            self.adopt(enclave, handle, page, entry);
            self.counters.pages_added.count();
            Ok(())
        })
    }

    pub(crate) fn eextend(&self, cpu: &mut P::Cpu, request: &mut Eextend) -> Result {
        let offset = request.offset as usize;
        check(
            offset.is_multiple_of(CHUNK_SIZE) && offset < PAGE_SIZE,
            Detail::ALIGNMENT,
        )?;
        let (handle, page) = (Handle(request.enclave), EpcPage(request.page));
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, cell) = locked.get()?;
        let entry = self.owned(handle, page)?;
        check(
            matches!(entry.page_type, PageType::Reg | PageType::Tcs),
            Detail::PAGE_TYPE,
        )?;
        cell.check_uninitialized()?;
        let enclave_offset = entry.linear - enclave.layout.base + offset as u64;
        enclave.measurement.eextend(
            &self.platform,
            cpu,
            enclave_offset,
            &load(&self.platform, page, offset),
        );
        Ok(())
    }

    pub(crate) fn einit(&self, cpu: &mut P::Cpu, request: &mut Einit) -> Result {
        let handle = Handle(request.enclave);
        self.enclaves.get(handle)?;
        let mut bytes = [0; Sigstruct::UNPADDED_SIZE];
        self.read_page(request.sigstruct, &mut bytes)?;
        let sigstruct = Sigstruct::try_copy_from(&bytes).expect("the length is right");
        sigstruct::check_format(&sigstruct)?;
        self.lock(cpu, &self.verifier)?
            .check_signature(&sigstruct)?;

        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, cell) = locked.get()?;
        cell.check_uninitialized()?;
        let secs = load(&self.platform, enclave.secs, 0);
        let secs = sigstruct::identify(&sigstruct, secs, enclave.measurement.value())?;
        self.platform.write_epc(enclave.secs, 0, secs.as_bytes());
        cell.initialized.store(true, Release);
        Ok(())
    }

    pub(crate) fn eremove(&self, cpu: &mut P::Cpu, request: &mut Eremove) -> Result {
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        self.for_each(cpu, batch!(request), |_, item: Item<u32>| {
            let (enclave, cell) = locked.get()?;
            let page = EpcPage(item.entry);
            let entry = self.owned(handle, page)?;
            let is_secs = entry.page_type == PageType::Secs;
            let is_parent = is_secs && enclave.children > 0;
            check_sgx(!is_parent, SgxError::CHILD_PRESENT, Detail::HAS_PAGES)?;
            let unreachable = match entry.page_type {
                PageType::Va => true,
                // The enclave could accept it only after ETRACK.
                PageType::Trim if entry.is_accepted() => true,
                // With no address space, no thread is inside and nothing maps the page.
                _ => cell.spaces.is_empty(),
            };
            check_sgx(unreachable, SgxError::ENCLAVE_ACT, Detail::HAS_SPACES)?;

            if is_secs {
                self.epcm.clear(page);
                self.platform.free_epc(page);
                locked.end();
            } else {
                self.disown(enclave, page);
            }
            Ok(())
        })
    }
}

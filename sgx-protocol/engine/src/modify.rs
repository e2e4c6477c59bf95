//! The ENCLS leaves of SGX2, which propose changes to a running enclave, and ETRACK, which
//! makes them hold. `accept` has the enclave's side.

use nestedsgx_abi::code::{Detail, SgxError};
use nestedsgx_abi::pages::{Eaug, Modify, PageList};
use sgx_isa::PageType;

use crate::arch::is_page_aligned;
use crate::enclave::EnclaveCell;
use crate::engine::Engine;
use crate::epcm::Entry;
use crate::error::{Error, Result, check, check_sgx};
use crate::platform::{EpcPage, Platform};
use crate::request::{Batch, Item};
use crate::secinfo::{Change, Rights, Secinfo};
use crate::table::Handle;

fn check_modifiable(entry: Entry) -> Result {
    check_sgx(
        entry.is_accepted(),
        SgxError::PAGE_NOT_MODIFIABLE,
        Detail::PAGE_UNACCEPTED,
    )
}

impl<P: Platform> Engine<P> {
    pub(crate) fn eaug(&self, cpu: &mut P::Cpu, request: &mut Eaug) -> Result {
        check(is_page_aligned(request.linear), Detail::ALIGNMENT)?;
        let handle = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, cell) = locked.get()?;
        cell.check_initialized()?;
        check(
            enclave.layout.contains(request.linear),
            Detail::OUTSIDE_ENCLAVE,
        )?;
        let entry = Entry {
            change: Change::Added,
            ..Entry::new(
                PageType::Reg,
                Rights::READ.or(Rights::WRITE),
                request.linear,
            )
        };
        let page = self.platform.allocate_epc()?;
        self.adopt(enclave, handle, page, entry);
        self.counters.pages_augmented.count();
        request.page = page.0;
        Ok(())
    }

    pub(crate) fn emodpr(&self, cpu: &mut P::Cpu, request: &mut Modify) -> Result {
        let allowed = Secinfo::parse(request.secinfo)?
            .rights()
            .check_not_write_only()?;
        self.modify(cpu, request, |entry| {
            check_modifiable(entry)?;
            check(entry.page_type == PageType::Reg, Detail::PAGE_TYPE)?;
            Ok(Entry {
                rights: entry.rights.and(allowed).check_possible()?,
                change: Change::Restricted,
                ..entry
            })
        })
    }

    pub(crate) fn emodt(&self, cpu: &mut P::Cpu, request: &mut Modify) -> Result {
        use PageType::{Reg, Tcs, Trim};
        let Some(page_type @ (Tcs | Trim)) = Secinfo::parse(request.secinfo)?.page_type() else {
            return Err(Error::Invalid(Detail::SECINFO_TYPE));
        };
        self.modify(cpu, request, |entry| {
            let possible = matches!((entry.page_type, page_type), (Reg, _) | (Tcs, Trim));
            check(possible, Detail::PAGE_TYPE)?;
            check_modifiable(entry)?;
            Ok(Entry {
                page_type,
                rights: Rights::NONE,
                change: Change::Retyped,
                ..entry
            })
        })
    }

    fn modify(
        &self,
        cpu: &mut P::Cpu,
        request: &mut Modify,
        change: impl Fn(Entry) -> Result<Entry>,
    ) -> Result {
        let handle = Handle(request.enclave);
        self.for_each_page(cpu, handle, batch!(request), |_, cell, page| {
            let changed = change(self.owned(handle, page)?)?;
            cell.check_initialized()?;
            let entry = Entry {
                untracked: true,
                ..changed
            };
            self.epcm.set(handle, page, entry);
            Ok(())
        })
    }

    pub(crate) fn etrack(&self, cpu: &mut P::Cpu, request: &mut PageList) -> Result {
        let handle = Handle(request.enclave);
        self.for_each_page(cpu, handle, batch!(request), |cpu, _, page| {
            let mut entry = self.owned(handle, page)?;
            if !entry.untracked {
                return Ok(());
            }
            // Pins come first, since MAP holds one until its mapping can be found.
            if self.epcm.is_pinned(page) {
                return Err(Error::Unfinished);
            }
            self.unmap_everywhere(cpu, handle, entry.linear)?;
            entry.untracked = false;
            self.epcm.set(handle, page, entry);
            Ok(())
        })
    }

    /// Runs `step` on a list of page numbers, with the enclave's lock held.
    pub(crate) fn for_each_page(
        &self,
        cpu: &mut P::Cpu,
        enclave: Handle,
        batch: Batch<'_>,
        step: impl Fn(&mut P::Cpu, &EnclaveCell, EpcPage) -> Result,
    ) -> Result {
        let mut locked = self.lock_enclave(cpu, enclave)?;
        let (_, cell) = locked.get()?;
        self.for_each(cpu, batch, |cpu, item: Item<u32>| {
            step(cpu, cell, EpcPage(item.entry))
        })
    }
}

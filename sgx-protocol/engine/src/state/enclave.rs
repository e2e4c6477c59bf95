//! The enclaves, and the lock under which each is changed.

use core::cell::Cell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use nestedsgx_abi::code::Detail;
use sgx_isa::PageType;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use svsm_api::pool::{PageNumber, PagePool};
use svsm_api::services::Tick;
use zerocopy::IntoBytes;

use crate::arch::layout::Layout;
use crate::arch::secinfo::Rights;
use crate::arch::structures::Secs;
use crate::error::{Error, Result, check};
use crate::state::epcm::{Entry, Epcm, LockedPage};
use crate::state::measurement::Measurement;
use crate::state::table::{EnclaveHandle, EnclaveKind, Slot, SpaceSet, Table};

/// The part of an enclave that its lock guards. Its identity is in its SECS page.
pub struct Enclave {
    pub layout: Layout,
    pub secs: PageNumber,
    pub measurement: Measurement,
    /// How many pages it has in the EPC besides the SECS.
    children: Cell<u32>,
}

/// A slot of the table of enclaves.
#[derive(Default)]
struct EnclaveSlot {
    enclave: SpinMutex<Option<Enclave>>,
    /// Set under the lock, after the last change to the SECS page.
    initialized: AtomicBool,
    /// The enclave's address spaces. The set grows only under the lock.
    spaces: SpaceSet,
}

/// All enclaves, and their pages.
pub struct Enclaves<M: PagePool> {
    table: Table<EnclaveKind, EnclaveSlot>,
    pub epcm: Epcm<M>,
}

impl<M: PagePool + Tick> Enclaves<M> {
    pub fn new(capacity: u16, epc_pages: u32) -> Self {
        Self {
            table: Table::new(capacity),
            epcm: Epcm::new(epc_pages),
        }
    }

    pub fn heap_bytes(capacity: u16, epc_pages: u32) -> usize {
        Table::<EnclaveKind, EnclaveSlot>::heap_bytes(capacity) + Epcm::<M>::heap_bytes(epc_pages)
    }

    pub fn capacity(&self) -> u32 {
        self.table.capacity()
    }

    pub fn live(&self) -> u32 {
        self.table.live()
    }

    /// Makes an enclave from a SECS that has been checked. Returns it and its SECS page.
    pub fn create(
        &self,
        machine: &M,
        secs: &Secs,
        layout: Layout,
    ) -> Result<(EnclaveHandle, PageNumber)> {
        let mut number = PageNumber(0);
        let handle = self.table.insert(|handle, slot| {
            let page = machine.allocate_page()?;
            machine.write_page(&page, 0, secs.as_bytes());
            let entry = Entry::new(PageType::Secs, Rights::NONE, 0);
            number = self.epcm.insert(machine, handle, page, entry);
            slot.initialized.store(false, Relaxed);
            // Only a call with the slot's last handle can have the lock, and it is
            // about to find that handle stale.
            *slot.enclave.lock() = Some(Enclave {
                layout,
                secs: number,
                measurement: Measurement::ecreate(secs.ssaframesize, secs.size),
                children: Cell::new(0),
            });
            Ok(())
        })?;
        Ok((handle, number))
    }

    /// Whether a handle names an enclave at this moment.
    pub fn check(&self, handle: EnclaveHandle) -> Result {
        self.table.get(handle).map(drop)
    }

    /// Takes an enclave's lock, unless the tick comes first.
    pub fn lock(
        &self,
        machine: &M,
        cpu: &mut M::Cpu,
        handle: EnclaveHandle,
    ) -> Result<Locked<'_, M>> {
        let slot = self.table.get(handle)?;
        let guard = machine.lock_until_tick(cpu, &slot.value.enclave)?;
        slot.check(handle)?;
        Ok(Locked {
            handle,
            slot,
            guard,
            epcm: &self.epcm,
        })
    }

    /// Whether EINIT has succeeded, for an enclave that one of its address spaces keeps alive.
    pub fn is_initialized(&self, handle: EnclaveHandle) -> bool {
        self.table.at(handle.index()).initialized.load(Acquire)
    }

    /// The address spaces of an enclave that one of them keeps alive.
    pub fn spaces_of(&self, handle: EnclaveHandle) -> &SpaceSet {
        &self.table.at(handle.index()).spaces
    }
}

/// A live enclave, with its lock held.
pub struct Locked<'a, M: PagePool> {
    pub handle: EnclaveHandle,
    slot: &'a Slot<EnclaveKind, EnclaveSlot>,
    guard: SpinMutexGuard<'a, Option<Enclave>>,
    epcm: &'a Epcm<M>,
}

impl<M: PagePool> Deref for Locked<'_, M> {
    type Target = Enclave;

    fn deref(&self) -> &Enclave {
        (self.guard.as_ref()).expect("a slot with a handle has an enclave")
    }
}

impl<M: PagePool> DerefMut for Locked<'_, M> {
    fn deref_mut(&mut self) -> &mut Enclave {
        (self.guard.as_mut()).expect("a slot with a handle has an enclave")
    }
}

impl<M: PagePool> Locked<'_, M> {
    pub fn check_initialized(&self) -> Result {
        let initialized = self.slot.value.initialized.load(Acquire);
        check(initialized, Detail::NOT_INITIALIZED)
    }

    pub fn check_uninitialized(&self) -> Result {
        check(self.check_initialized().is_err(), Detail::INITIALIZED)
    }

    /// Gives the SECS page its last content, and lets threads enter.
    pub fn initialize(&self, machine: &M, secs: &Secs) {
        self.secs_page().write(machine, 0, secs.as_bytes());
        self.slot.value.initialized.store(true, Release);
    }

    pub fn spaces(&self) -> &SpaceSet {
        &self.slot.value.spaces
    }

    pub fn has_children(&self) -> bool {
        self.children.get() > 0
    }

    /// Checks that a page number is this enclave's.
    pub fn page(&self, number: PageNumber) -> Result<LockedPage<'_, M>> {
        (self.epcm.get(self.handle, number)).ok_or(Error::Invalid(Detail::PAGE_OWNER))
    }

    pub fn secs_page(&self) -> LockedPage<'_, M> {
        self.page(self.secs).expect("an enclave has its SECS")
    }

    /// Gives the enclave a new page, whose content is in place.
    pub fn adopt(&self, machine: &M, page: M::Page, entry: Entry) -> PageNumber {
        self.children.update(|count| count + 1);
        self.epcm.insert(machine, self.handle, page, entry)
    }

    /// Wipes and frees a page other than the SECS, which nothing can reach any more.
    pub fn free(&self, machine: &M, page: LockedPage<'_, M>) {
        machine.free_page(page.remove());
        self.children.update(|count| count - 1);
    }

    /// Frees the SECS of an enclave that has no other page and no address space.
    pub fn end(mut self, machine: &M) {
        machine.free_page(self.secs_page().remove());
        *self.guard = None;
        self.slot.release();
    }
}

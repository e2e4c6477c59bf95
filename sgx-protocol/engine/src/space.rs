//! Address spaces: the shadow page tables of one enclave in one process.
//!
//! Every mapping is made here. Inside the enclave's range it leads to the
//! enclave's own page for that address, with no more than the EPCM's rights.
//! Outside, it leads to guest memory and is not executable.

use alloc::sync::Arc;

use nestedsgx_abi::call::{CreateSpace, DestroySpace, FrameKind, Map, MapEntry, Unmap};
use nestedsgx_abi::code::Detail;
use sgx_isa::PageType;
use spin::{RwLock, RwLockReadGuard};

use crate::arch::{LOWER_HALF_END, PAGE_BYTES, is_page_aligned};
use crate::enclave::Layout;
use crate::engine::Engine;
use crate::error::{Error, Result, check};
use crate::lease::Lease;
use crate::platform::{EpcPage, Frame, Platform};
use crate::request::Item;
use crate::secinfo::Rights;
use crate::table::Handle;

pub struct Space<P: Platform> {
    pub tables: P::Space,
    /// It lives for as long as the space does.
    pub enclave: Handle,
    pub secs: EpcPage,
    pub layout: Layout,
    /// The tables are partly taken apart.
    dying: bool,
}

/// A slot of the table of address spaces. Its `Arc` is made once, and only leases clone it.
pub type SpaceCell<P> = RwLock<Arc<Option<Space<P>>>>;

type Share<'a, P> = RwLockReadGuard<'a, Arc<Option<Space<P>>>>;

fn alive<P: Platform>(slot: &Option<Space<P>>) -> Result<&Space<P>> {
    (slot.as_ref())
        .filter(|space| !space.dying)
        .ok_or(Error::BadHandle)
}

impl<P: Platform> Engine<P> {
    fn share(&self, handle: Handle) -> Result<Share<'_, P>> {
        let slot = self.spaces.get(handle)?;
        let share = slot.value.try_read().ok_or(Error::Unfinished)?;
        slot.check(handle).map(|()| share)
    }

    /// Runs `work` with a share of the space, which keeps it from being destroyed.
    fn with_space(&self, handle: u64, work: impl FnOnce(&Space<P>) -> Result) -> Result {
        let share = self.share(Handle(handle))?;
        work(alive(&share)?)
    }

    /// The same through a lease, which is renewed for the next time if it does not serve.
    #[inline(always)]
    pub(crate) fn with_leased_space(
        &self,
        lease: &Lease<Option<Space<P>>>,
        handle: Handle,
        work: impl FnOnce(&Space<P>) -> Result,
    ) -> Result {
        let (held, share);
        let slot: &Option<Space<P>> = if let Some(leased) = lease.hold(handle) {
            held = leased;
            &held
        } else {
            share = self.share(handle)?;
            lease.grant(handle, &share);
            &share
        };
        work(alive(slot)?)
    }

    pub(crate) fn create_space(&self, cpu: &mut P::Cpu, request: &mut CreateSpace) -> Result {
        let owner = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, owner)?;
        let (enclave, cell) = locked.get()?;
        let handle = self.spaces.insert(|handle, slot| {
            // A call with the slot's last handle may have it, to check that handle.
            let mut slot = slot.try_write().ok_or(Error::Unfinished)?;
            *Arc::get_mut(&mut slot).ok_or(Error::Unfinished)? = Some(Space {
                tables: self.platform.create_space()?,
                enclave: owner,
                secs: enclave.secs,
                layout: enclave.layout,
                dying: false,
            });
            cell.spaces.insert(handle);
            Ok(())
        })?;
        request.space = handle.0;
        Ok(())
    }

    pub(crate) fn destroy_space(&self, cpu: &mut P::Cpu, request: &mut DestroySpace) -> Result {
        let handle = Handle(request.space);
        let slot = self.spaces.get(handle)?;
        let mut exclusive = slot.value.try_write().ok_or(Error::Unfinished)?;
        slot.check(handle)?;
        (self.locals.iter()).try_for_each(|local| local.lease.recall(handle))?;
        let exclusive = Arc::get_mut(&mut exclusive).ok_or(Error::Unfinished)?;
        let space = exclusive.take().ok_or(Error::BadHandle)?;
        if let Err(tables) = self.platform.destroy_space(cpu, space.tables) {
            *exclusive = Some(Space {
                tables,
                dying: true,
                ..space
            });
            return Err(Error::Unfinished);
        }
        // In this order, so that an enclave's set never names another's space.
        self.enclaves
            .get(space.enclave)?
            .value
            .spaces
            .remove(handle);
        slot.release();
        Ok(())
    }

    pub(crate) fn map(&self, cpu: &mut P::Cpu, request: &mut Map) -> Result {
        self.with_space(request.space, |space| {
            self.for_each(cpu, batch!(request), |_, item: Item<MapEntry>| {
                self.map_page(space, item.entry)
            })
        })
    }

    fn map_page(&self, space: &Space<P>, entry: MapEntry) -> Result {
        let linear = entry.linear;
        check(entry.reserved == [0; 2], Detail::REQUEST_RESERVED)?;
        check(is_page_aligned(linear), Detail::ALIGNMENT)?;
        check(linear < LOWER_HALF_END, Detail::MAP_RANGE)?;
        let asked = Rights::from_low_bits(entry.access.into());
        let well_formed = asked.bits() == entry.access.into() && asked.allow(Rights::READ);
        check(well_formed, Detail::MAP_ACCESS)?;

        let map = |frame, rights: Rights| {
            if let Some(access) = rights.access() {
                self.platform.map(&space.tables, linear, frame, access)?;
                self.counters.pages_mapped.count();
            }
            Ok(())
        };
        match entry.kind {
            FrameKind::EPC => {
                let page = EpcPage(entry.frame.try_into().unwrap_or(u32::MAX));
                let epcm = self.owned(space.enclave, page)?;
                check(epcm.has_address(), Detail::PAGE_TYPE)?;
                check(epcm.linear == linear, Detail::PAGE_ADDRESS)?;
                let rights = asked.and(epcm.rights);
                match (self.epcm).pin(space.enclave, page, PageType::Reg, linear, rights) {
                    Some(_pin) => map(Frame::Epc(page), rights),
                    None => Ok(()),
                }
            }
            FrameKind::GUEST => {
                check(is_page_aligned(entry.frame), Detail::ALIGNMENT)?;
                check(!space.layout.contains(linear), Detail::MAP_INSIDE_ENCLAVE)?;
                check(!asked.allow(Rights::EXECUTE), Detail::MAP_ACCESS)?;
                map(Frame::Guest(entry.frame), asked)
            }
            _ => Err(Error::Invalid(Detail::MAP_KIND)),
        }
    }

    /// Takes a page out of all the address spaces of an enclave whose lock is held.
    pub(crate) fn unmap_everywhere(&self, cpu: &mut P::Cpu, owner: Handle, linear: u64) -> Result {
        for index in self.enclaves.get(owner)?.value.spaces.iter() {
            let share = self.spaces.at(index).try_read().ok_or(Error::Unfinished)?;
            // The space may have been destroyed just now, and its slot taken again.
            let Some(space) = Option::as_ref(&share).filter(|space| space.enclave == owner) else {
                continue;
            };
            if space.dying {
                return Err(Error::Unfinished);
            }
            self.platform
                .unmap(cpu, &space.tables, linear..linear + PAGE_BYTES)?;
        }
        Ok(())
    }

    pub(crate) fn unmap(&self, cpu: &mut P::Cpu, request: &mut Unmap) -> Result {
        let Unmap { start, end, .. } = *request;
        check(
            is_page_aligned(start) && is_page_aligned(end),
            Detail::ALIGNMENT,
        )?;
        check(start <= end && end <= LOWER_HALF_END, Detail::MAP_RANGE)?;
        self.with_space(request.space, |space| {
            Ok(self.platform.unmap(cpu, &space.tables, start..end)?)
        })
    }
}

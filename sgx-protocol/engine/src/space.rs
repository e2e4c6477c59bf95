//! Address spaces: the shadow page tables of one enclave in one process.
//!
//! Every mapping is made here. Inside the enclave's range it leads to the
//! enclave's own page for that address, with no more than the EPCM's rights.
//! Outside, it leads to guest memory and is not executable.

use core::sync::atomic::Ordering::{Relaxed, Release};

use nestedsgx_abi::call::{CreateSpace, DestroySpace, FrameKind, Map, MapEntry, Unmap};
use nestedsgx_abi::code::Detail;
use sgx_isa::PageType;
use spin::RwLock;

use crate::arch::{LOWER_HALF_END, is_page_aligned};
use crate::enclave::Layout;
use crate::engine::Engine;
use crate::epcm::Rights;
use crate::error::{Error, Result, check};
use crate::platform::{EpcPage, Frame, Platform};
use crate::request::{Batch, Item};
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

/// A slot of the table of address spaces.
pub type SpaceCell<P> = RwLock<Option<Space<P>>>;

impl<P: Platform> Engine<P> {
    /// Runs `work` with a share of the space, which keeps it from being destroyed.
    pub(crate) fn with_space(&self, handle: u64, work: impl FnOnce(&Space<P>) -> Result) -> Result {
        let slot = self.spaces.get(Handle(handle))?;
        let share = slot.value.try_read().ok_or(Error::Unfinished)?;
        slot.check(Handle(handle))?;
        work(
            share
                .as_ref()
                .filter(|space| !space.dying)
                .ok_or(Error::BadHandle)?,
        )
    }

    pub(crate) fn create_space(&self, cpu: &mut P::Cpu, request: &mut CreateSpace) -> Result {
        let owner = Handle(request.enclave);
        let mut locked = self.lock_enclave(cpu, owner)?;
        let (enclave, cell) = locked.get()?;
        let handle = self.spaces.insert(|_, slot| {
            // A call with the slot's last handle may have it, to check that handle.
            let mut slot = slot.try_write().ok_or(Error::Unfinished)?;
            *slot = Some(Space {
                tables: self.platform.create_space()?,
                enclave: owner,
                secs: enclave.secs,
                layout: enclave.layout,
                dying: false,
            });
            cell.spaces.fetch_add(1, Relaxed);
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
        let space = exclusive.take().ok_or(Error::BadHandle)?;
        if let Err(tables) = self.platform.destroy_space(cpu, space.tables) {
            *exclusive = Some(Space {
                tables,
                dying: true,
                ..space
            });
            return Err(Error::Unfinished);
        }
        slot.release();
        self.enclaves
            .get(space.enclave)?
            .value
            .spaces
            .fetch_sub(1, Release);
        Ok(())
    }

    pub(crate) fn map(&self, cpu: &mut P::Cpu, request: &mut Map) -> Result {
        let batch = Batch {
            list: request.list,
            count: request.count,
            done: &mut request.done,
        };
        self.with_space(request.space, |space| {
            self.for_each(cpu, batch, |item: Item<MapEntry>| {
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

        let (frame, rights) = match entry.kind {
            FrameKind::EPC => {
                let page = EpcPage(entry.frame.try_into().unwrap_or(u32::MAX));
                let epcm = self.owned(space.enclave, page)?;
                check(epcm.page_type != PageType::Secs, Detail::PAGE_TYPE)?;
                check(epcm.linear == linear, Detail::PAGE_ADDRESS)?;
                (Frame::Epc(page), asked.and(epcm.rights))
            }
            FrameKind::GUEST => {
                check(is_page_aligned(entry.frame), Detail::ALIGNMENT)?;
                check(!space.layout.contains(linear), Detail::MAP_INSIDE_ENCLAVE)?;
                check(!asked.allow(Rights::EXECUTE), Detail::MAP_ACCESS)?;
                (Frame::Guest(entry.frame), asked)
            }
            _ => return Err(Error::Invalid(Detail::MAP_KIND)),
        };
        if let Some(access) = rights.access() {
            self.platform.map(&space.tables, linear, frame, access)?;
            self.counters.pages_mapped.count();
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

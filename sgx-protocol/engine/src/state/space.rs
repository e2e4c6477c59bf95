//! Address spaces: the shadow page tables of one enclave in one process.

use svsm_api::address::UserPage;
use svsm_api::pool::PageNumber;
use svsm_api::user::AddressSpaces;

use crate::arch::layout::Layout;
use crate::error::{Error, Result};
use crate::state::lease::{Leasable, Lease};
use crate::state::per_cpu::PerCpu;
use crate::state::table::{EnclaveHandle, SpaceHandle, SpaceKind, SpaceSet, Table};

pub struct Space<M: AddressSpaces> {
    pub tables: M::Space,
    /// The enclave lives for as long as the space does.
    pub enclave: EnclaveHandle,
    pub secs: PageNumber,
    pub layout: Layout,
}

/// What a slot of the table holds.
#[derive(Default)]
enum Life<M: AddressSpaces> {
    #[default]
    Free,
    Alive(Space<M>),
    /// Its tables are partly taken apart.
    Dying(Space<M>),
}

impl<M: AddressSpaces> Life<M> {
    fn alive(&self) -> Result<&Space<M>> {
        match self {
            Self::Alive(space) => Ok(space),
            Self::Free | Self::Dying(_) => Err(Error::BadHandle),
        }
    }
}

/// All address spaces, and each vCPU's lease on one.
pub struct Spaces<M: AddressSpaces> {
    table: Table<SpaceKind, Leasable<Life<M>>>,
    leases: PerCpu<Lease<Life<M>>>,
}

impl<M: AddressSpaces> Spaces<M> {
    pub fn new(capacity: u16) -> Self {
        Self {
            table: Table::new(capacity),
            leases: PerCpu::default(),
        }
    }

    pub fn heap_bytes(capacity: u16) -> usize {
        // An `Arc`'s two counts, and as much again for its allocation.
        let each = size_of::<Life<M>>() + 4 * size_of::<usize>();
        Table::<SpaceKind, Leasable<Life<M>>>::heap_bytes(capacity)
            + usize::from(capacity) * each
            + PerCpu::<Lease<Life<M>>>::HEAP_BYTES
    }

    pub fn capacity(&self) -> u32 {
        self.table.capacity()
    }

    pub fn live(&self) -> u32 {
        self.table.live()
    }

    /// Finds a slot for the space that `make` returns, and adds it to its enclave's `set`.
    pub fn insert(
        &self,
        set: &SpaceSet,
        make: impl FnOnce() -> Result<Space<M>>,
    ) -> Result<SpaceHandle> {
        self.table.insert(|handle, slot| {
            // This is unfinished if a call with the slot's last handle has it, to check that handle.
            slot.change(
                [],
                handle.0,
                || Ok(()),
                |life| {
                    *life = Life::Alive(make()?);
                    set.insert(handle);
                    Ok(())
                },
            )
        })
    }

    /// Takes a space apart, and then out of the set that `set_of` finds for its enclave.
    pub fn destroy<'a>(
        &self,
        machine: &M,
        cpu: &mut M::Cpu,
        handle: SpaceHandle,
        set_of: impl FnOnce(EnclaveHandle) -> &'a SpaceSet,
    ) -> Result {
        let slot = self.table.get(handle)?;
        let destroy = |life: &mut Life<M>| {
            let (Life::Alive(space) | Life::Dying(space)) = core::mem::take(life) else {
                return Err(Error::BadHandle);
            };
            if let Err(tables) = machine.destroy_space(cpu, space.tables) {
                *life = Life::Dying(Space { tables, ..space });
                return Err(Error::Unfinished);
            }
            // In this order, so that an enclave's set never names another's space.
            set_of(space.enclave).remove(handle);
            slot.release();
            Ok(())
        };
        (slot.value).change(self.leases.iter(), handle.0, || slot.check(handle), destroy)
    }

    /// Runs `work` with a share of the space, which keeps it from being destroyed.
    pub fn with(&self, handle: SpaceHandle, work: impl FnOnce(&Space<M>) -> Result) -> Result {
        let slot = self.table.get(handle)?;
        (slot.value).share(|| slot.check(handle), |life| work(life.alive()?))
    }

    /// Runs `work` with the space held through a vCPU's lease, which other vCPUs do not write.
    pub fn with_leased(
        &self,
        cpu_index: usize,
        handle: SpaceHandle,
        work: impl FnOnce(&Space<M>) -> Result,
    ) -> Result {
        let (slot, lease) = (self.table.get(handle)?, self.leases.get(cpu_index));
        let check = || slot.check(handle);
        (slot.value).through(lease, handle.0, check, |life| work(life.alive()?))
    }

    /// Takes a page out of all the address spaces in the `set` of an enclave whose lock is held.
    pub fn unmap_everywhere(
        &self,
        machine: &M,
        cpu: &mut M::Cpu,
        (owner, set): (EnclaveHandle, &SpaceSet),
        page: UserPage,
    ) -> Result {
        set.iter().try_for_each(|index| {
            let unmap = |life: &Life<M>| match life {
                Life::Alive(space) if space.enclave == owner => {
                    Ok(machine.unmap(cpu, &space.tables, page.into())?)
                }
                Life::Dying(space) if space.enclave == owner => Err(Error::Unfinished),
                // The space has been destroyed just now, and its slot perhaps taken again.
                _ => Ok(()),
            };
            self.table.at(index).share(|| Ok(()), unmap)
        })
    }
}

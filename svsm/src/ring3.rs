//! The services that only a protocol with a pool of pages gets: the pool itself, address spaces,
//! ring 3 and its extended state.

use core::ops::Range;

use snp::doorbell::VC_VECTOR;
use snp::ghcb::exit;
use snp::vectors::VectorState;
use svsm_api::address::{Gpa, UserPage, UserRange};
use svsm_api::pool::{OutOfPages, PageNumber, PagePool};
use svsm_api::services::Unfinished;
use svsm_api::user::{
    Access, AddressSpaces, Context, Domain, Frame, MapError, Trap, UserMode, Xstate,
};
use svsm_core::xstate::xsave_size;
use svsm_machine::{fixup, launch, page_tables};
use svsm_mm::{DataPage, EntryBits, Pool, Space};

use crate::services::Services;
use crate::vcpu::Vcpu;

/// Implemented by the `Own` of a [`Services`] that includes a pool of pages.
pub trait HasPool: Sync {
    fn pool(&self) -> &'static Pool;
}

impl<Own: HasPool> PagePool for Services<Own> {
    type Page = DataPage;

    fn pool_range(&self) -> Range<Gpa> {
        self.own.pool().range()
    }

    fn free_page_count(&self) -> u32 {
        self.own.pool().free_pages()
    }

    fn allocate_page(&self) -> Result<DataPage, OutOfPages> {
        self.own.pool().allocate()
    }

    fn free_page(&self, page: DataPage) {
        self.own.pool().free(page);
    }

    fn page_number(&self, page: &DataPage) -> PageNumber {
        page.number()
    }

    fn read_page(&self, page: &DataPage, offset: usize, into: &mut [u8]) {
        self.own.pool().read(page, offset, into);
    }

    fn write_page(&self, page: &DataPage, offset: usize, from: &[u8]) {
        self.own.pool().write(page, offset, from);
    }
}

// SAFETY: `shoot_down` must wait for every vCPU whose TLB may hold the tables. The only way into
// ring 3 is `Cpu::run_user`, which publishes each entry and exit in the `Shootdown` that
// `Cpu::shoot_down` waits on. Each exit writes CR3, which flushes the TLB.
unsafe impl svsm_mm::Vcpu for Vcpu {
    fn tick_elapsed(&mut self) -> bool {
        self.cpu.tick_elapsed()
    }

    fn shoot_down(&mut self, root: Gpa) -> Result<(), Unfinished> {
        self.cpu.shoot_down(root)
    }
}

impl<Own: HasPool> AddressSpaces for Services<Own> {
    type Space = Space;

    fn create_space(&self) -> Result<Space, OutOfPages> {
        let bits = EntryBits {
            c_bit: page_tables::c_bit(),
            monitor_entry: page_tables::user_root_entry(),
        };
        // SAFETY: the C-bit is the one that the monitor's own tables use, and `user_root_entry`
        // maps nothing that ring 3 may access.
        unsafe { Space::new(self.own.pool(), bits) }
    }

    fn map(
        &self,
        space: &Space,
        at: UserPage,
        frame: Frame<&DataPage>,
        access: Access,
    ) -> Result<(), MapError> {
        space.map(at, frame, access)
    }

    fn translate(&self, space: &Space, at: UserPage) -> Option<(Frame<PageNumber>, Access)> {
        space.translate(at)
    }

    fn unmap(&self, vcpu: &mut Vcpu, space: &Space, range: UserRange) -> Result<(), Unfinished> {
        space.unmap(vcpu, range)
    }

    fn destroy_space(&self, vcpu: &mut Vcpu, space: Space) -> Result<(), Space> {
        space.destroy(vcpu)
    }
}

impl<Own: HasPool> UserMode for Services<Own> {
    fn run(&self, vcpu: &mut Vcpu, space: &Space, domain: Domain, context: &mut Context) -> Trap {
        // SAFETY: `create_space` has put only `user_root_entry` into the upper half. In the lower
        // half, `Space::map` accepts only data pages of the pool and pinned frames with the role
        // `Guest`. The borrow of `space` keeps the tables from being freed until this returns.
        let trap = unsafe { vcpu.cpu.run_user(space.root(), domain, context) };
        if let Trap::Exception {
            vector: VC_VECTOR,
            error_code: exit::PAGE_NOT_VALIDATED,
            ..
        } = trap
        {
            check_pool_pages(space);
        }
        trap
    }
}

/// Stops the VM if a page of the pool that `space` maps has lost its validation. The loss of a
/// guest page is only a fault for ring 3, but a #VC does not say which page caused it. So this
/// reads one byte of each mapped page of the pool.
fn check_pool_pages(space: &Space) {
    // SAFETY: the byte is in the pool, which is below the address limit. `Pool` makes no `&mut`
    // reference to its pages, and writes them only through assembly and atomics. No lock is held,
    // so another vCPU may have freed the page and reused it, even as a page table or for another
    // enclave. That is harmless because the byte is discarded.
    let is_lost = |address| unsafe { fixup::read(address, &mut [0]) }.is_err();
    assert!(
        !space.any_pool_page(is_lost),
        "the host has taken a page of the EPC or of a compartment"
    );
}

impl<Own: HasPool> Xstate for Services<Own> {
    fn xsave_size(&self, xcr0: u64) -> Option<usize> {
        xsave_size(launch::cpuid(), xcr0)
    }

    fn caller_xcr0(&self, vcpu: &mut Vcpu) -> u64 {
        let (caller, _) = vcpu.caller_and_registers();
        caller.xcr0()
    }

    fn import_xstate(&self, vcpu: &mut Vcpu, xcr0: u64) {
        let (caller, registers) = vcpu.caller_and_registers();
        registers.load(xcr0, &caller.xstate());
    }

    fn export_xstate(&self, vcpu: &mut Vcpu) {
        let (caller, registers) = vcpu.caller_and_registers();
        // A component that ring 3 did not have stays as the caller left it.
        let mut state = caller.xstate();
        registers.store(&mut state);
        caller.set_xstate(&state);
    }

    fn restore_xstate(&self, vcpu: &mut Vcpu, xcr0: u64, area: &[u8]) -> bool {
        vcpu.cpu.xstate.restore(xcr0, area)
    }

    fn save_xstate(&self, vcpu: &mut Vcpu, area: &mut [u8]) {
        let (caller, registers) = vcpu.caller_and_registers();
        registers.save_and_wipe(area);
        caller.set_xstate(&VectorState::INITIAL);
    }
}

//! The services for a protocol that has a pool of pages, and runs code from it in ring 3.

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

/// What a protocol owns, if that includes a pool.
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

// SAFETY: `run` is the only way into ring 3, and `Cpu::run_user` takes part in the shootdown.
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
        // SAFETY: the bits are this machine's.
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
        // SAFETY: a `Space` maps only data pages and guest memory besides `user_root_entry`, and the
        // borrow keeps it alive.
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

/// Stops the VM if a page of the pool has lost its validation. A #VC does not say which page it was.
fn check_pool_pages(space: &Space) {
    // SAFETY: nothing but `asm!` writes the pool's data pages, and the byte is discarded.
    let is_lost = |address| unsafe { fixup::read(address, &mut [0]) }.is_err();
    assert!(
        !space.any_pool_page(is_lost),
        "the host has taken a page of the EPC"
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

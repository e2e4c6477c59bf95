//! The application's side of an entry: what the exit needs of its registers, and where its extended
//! state is.

use core::mem::offset_of;

use nestedsgx_abi::exitless::{MAILBOX_VECTORS, MAILBOX_VECTORS_SIZE, Mailbox};
use svsm_api::address::Gpa;
use svsm_api::user::Context;
use zerocopy::IntoBytes;

use crate::arch::layout::Layout;
use crate::arch::page::PAGE_SIZE;
use crate::arch::registers::{RBX, RCX};
use crate::arch::structures::XsaveArea;
use crate::machine::Machine;

const COMPONENTS: u64 = offset_of!(Mailbox, components) as u64;
const XSAVE_AREA: u64 = MAILBOX_VECTORS as u64;
/// x87, SSE and AVX, which are all that pass into and out of an enclave.
const PASSED: u64 = 0x7;

/// The application, at the ENCLU that entered.
pub struct Caller {
    /// The address of the TCS, from RBX.
    pub tcs: u64,
    /// The asynchronous exit pointer, from RCX.
    pub aep: u64,
    pub rflags: u64,
    pub fs_base: u64,
    pub gs_base: u64,
    pub xstate: XstatePlace,
}

impl Caller {
    pub fn new(context: &Context, xstate: XstatePlace) -> Self {
        Self {
            tcs: context.gpr[RBX],
            aep: context.gpr[RCX],
            rflags: context.rflags,
            fs_base: context.fs_base,
            gs_base: context.gs_base,
            xstate,
        }
    }
}

/// Where the caller's extended state is.
#[derive(Clone, Copy)]
pub enum XstatePlace {
    /// In the vCPU that made the call.
    Vcpu,
    /// In the mailbox at the start of this page: the caller is on another vCPU.
    Mailbox(Gpa),
}

impl XstatePlace {
    /// For EENTER: loads the components that pass, and resets any others. Returns false, with
    /// nothing loaded, if they cannot be read or XRSTOR would refuse them.
    pub fn import<M: Machine>(self, machine: &M, cpu: &mut M::Cpu, layout: &Layout) -> bool {
        let Self::Mailbox(mailbox) = self else {
            machine.import_xstate(cpu, layout.xfrm);
            return true;
        };
        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..layout.xsave_size];
        let read = machine.read_guest(mailbox + XSAVE_AREA, &mut area[..passed_size(layout)]);
        hide_others(area, layout.xfrm);
        read.is_ok() && machine.restore_xstate(cpu, layout.xfrm, area)
    }

    /// For EEXIT: gives the components back. A guest that has taken its mailbox away misses them.
    pub fn export<M: Machine>(self, machine: &M, cpu: &mut M::Cpu, layout: &Layout) {
        let Self::Mailbox(mailbox) = self else {
            return machine.export_xstate(cpu);
        };
        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..layout.xsave_size];
        machine.save_xstate(cpu, area);
        hide_others(area, layout.xfrm);
        _ = machine.write_guest(mailbox + XSAVE_AREA, &area[..passed_size(layout)]);
        _ = machine.write_guest(mailbox + COMPONENTS, (layout.xfrm & PASSED).as_bytes());
    }
}

/// Leaves only the components that pass in the header of an XSAVE area.
fn hide_others(area: &mut [u8], xfrm: u64) {
    const XSTATE_BV: usize = 512;
    let present = u64::from(area[XSTATE_BV]) & xfrm & PASSED;
    area[XSTATE_BV..][..size_of::<u64>()].copy_from_slice(present.as_bytes());
}

/// How much of an enclave's XSAVE area holds components that pass.
fn passed_size(layout: &Layout) -> usize {
    layout.xsave_size.min(MAILBOX_VECTORS_SIZE as usize)
}

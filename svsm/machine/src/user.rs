//! Running ring 3.

use core::arch::asm;
use core::sync::atomic::AtomicU8;

use snp::doorbell::HV_VECTOR;
use svsm_core::presence::{Presence, Waiter};
use x86_64::VirtAddr;
use x86_64::instructions::segmentation::{FS, GS, Segment64};
use x86_64::registers::control::Cr2;
use x86_64::registers::model_specific::Msr;
use x86_64::registers::rflags::RFlags;
use x86_64::structures::paging::PageTableFlags;
use zerocopy::{FromBytes, IntoBytes};

use crate::{Cpu, launch, paging};

const INVALID_OPCODE: u8 = 6;
const GENERAL_PROTECTION: u8 = 13;
const PAGE_FAULT: u8 = 14;
/// CF, PF, AF, ZF, SF, TF, DF, OF, NT, RF, AC and ID.
const USER_FLAGS: u64 = 0x25_4DD5;

/// The state of ring 3.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are registers")]
pub struct Registers {
    /// In the order of their encodings: RAX, RCX, RDX, RBX, RSP and so on.
    pub gpr: [u64; 16],
    pub rflags: u64,
    pub rip: u64,
    pub fs_base: u64,
    pub gs_base: u64,
}

/// Why ring 3 stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// The tick came.
    Tick,
    /// It executed an undefined instruction by which it calls the monitor.
    Call,
    /// The processor raised an exception.
    Exception {
        /// Its vector.
        vector: u8,
        /// Its error code, or zero.
        error_code: u64,
        /// The address of a page fault, or zero.
        address: u64,
    },
}

#[repr(C)]
struct RawTrap {
    vector: u64,
    error_code: u64,
}

unsafe extern "C" {
    fn enter_user(
        registers: &mut Registers,
        entry_page: u64,
        cr3: u64,
        doorbell: &AtomicU8,
    ) -> RawTrap;
}

static PRESENCE: Presence = Presence::new();

impl Cpu {
    /// Keeps one domain's branch history from steering or informing the next.
    #[cold]
    fn enter_domain(&mut self, domain: u64) {
        const HAS_IBPB: u32 = 1 << 12;
        const MSR_PRED_CMD: u32 = 0x49;
        self.last_domain = domain;
        PRESENCE.announce(self.index(), self.apic_id());
        if launch::cpuid().get(0x8000_0008, 0).ebx & HAS_IBPB != 0 {
            // SAFETY: the barrier changes no architectural state.
            unsafe { Msr::new(MSR_PRED_CMD).write(1) };
        }
    }

    /// Runs ring 3 until a tick or an exception. `is_call` is asked about the address of a #UD,
    /// and may read what the tables map: none of that is taken away before it returns.
    ///
    /// # Safety
    /// `root` must be the physical address of a table that [`paging::prepare_user_root`] has
    /// prepared. It must stay valid meanwhile, and map only what this `domain`, which is not zero, may use.
    #[inline(always)]
    pub unsafe fn run_user(
        &mut self,
        root: u64,
        domain: u64,
        registers: &mut Registers,
        is_call: impl Fn(u64) -> bool,
    ) -> Trap {
        if self.last_domain != domain {
            self.enter_domain(domain);
        }
        while !self.tick_elapsed() {
            let stay = PRESENCE.stay(self.index(), root);
            // SAFETY: passed on to the caller.
            let (vector, error_code) = unsafe { self.enter(root, registers) };
            if vector == INVALID_OPCODE && is_call(registers.rip) {
                return Trap::Call;
            }
            drop(stay);
            if vector != HV_VECTOR {
                let address = match vector {
                    PAGE_FAULT => Cr2::read_raw(),
                    _ => 0,
                };
                return Trap::Exception {
                    vector,
                    error_code,
                    address,
                };
            }
        }
        Trap::Tick
    }

    /// Runs ring 3 until it traps, and returns the vector and the error code.
    ///
    /// # Safety
    /// As for [`Self::run_user`].
    #[inline(always)]
    unsafe fn enter(&self, root: u64, registers: &mut Registers) -> (u8, u64) {
        // If they were not canonical, these would fault in the monitor, not in ring 3.
        let Registers {
            rip,
            fs_base,
            gs_base,
            ..
        } = *registers;
        let excess = |address: u64| address.wrapping_add(1 << 47);
        if (excess(rip) | excess(fs_base) | excess(gs_base)) >> 48 != 0 {
            return (GENERAL_PROTECTION, 0);
        }
        registers.rflags = registers.rflags & USER_FLAGS | RFlags::INTERRUPT_FLAG.bits() | 2;
        let cr3 = paging::private(root, PageTableFlags::empty());
        let doorbell = &self.interrupts.doorbell.flags;
        // SAFETY: the monitor uses none of the data segments. The caller vouches for the
        // tables, and the state is one that IRETQ accepts.
        let trap = unsafe {
            asm!(".irp segment, ds, es, fs, gs", r"mov \segment, {:e}", ".endr", in(reg) 0);
            FS::write_base(VirtAddr::new_unsafe(fs_base));
            GS::write_base(VirtAddr::new_unsafe(gs_base));
            enter_user(registers, self.block.entry_page(), cr3, doorbell)
        };
        registers.fs_base = FS::read_base().as_u64();
        registers.gs_base = GS::read_base().as_u64();
        (trap.vector as u8, trap.error_code)
    }

    /// Waits until no TLB holds what was removed from the tables at `root` before this call.
    /// Returns false if a tick comes first: a host need not run the other vCPUs.
    #[must_use]
    pub fn flush_user(&mut self, root: u64) -> bool {
        PRESENCE.flush(root, self)
    }
}

impl Waiter for Cpu {
    fn nudge(&mut self, apic_id: u32) {
        Cpu::nudge(self, apic_id);
    }

    fn gives_up(&mut self) -> bool {
        self.tick_elapsed()
    }
}

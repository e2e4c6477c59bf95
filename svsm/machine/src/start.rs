//! From the launch VMSA, or an AP's, to the program's main function.

use core::arch::{asm, global_asm};

use snp::rmp::{Adjustment, PageSize, Permissions};
use snp::vmsa::{EFER_SVME, MSR_SEV_STATUS, Segment, Vmsa};
use svsm_api::address::Gpa;
use svsm_core::image::{CPUID, MONITOR_FEATURES};
use x86_64::registers::control::{Cr0Flags, Cr4, Cr4Flags};
use x86_64::registers::model_specific::{EferFlags, Msr};

use crate::cpu_block::Block;
use crate::{Cpu, fixup, host, launch, page_tables, traps};

/// SYSCALL stays disabled, so that it raises #UD in ring 3.
const EFER: u64 =
    EferFlags::LONG_MODE_ENABLE.bits() | EferFlags::NO_EXECUTE_ENABLE.bits() | EFER_SVME;
/// With AM, ring 3 can turn on alignment checks through RFLAGS.AC, as it can under Linux.
const CR0: Cr0Flags = Cr0Flags::PROTECTED_MODE_ENABLE
    .union(Cr0Flags::MONITOR_COPROCESSOR)
    .union(Cr0Flags::EXTENSION_TYPE)
    .union(Cr0Flags::NUMERIC_ERROR)
    .union(Cr0Flags::WRITE_PROTECT)
    .union(Cr0Flags::ALIGNMENT_MASK)
    .union(Cr0Flags::PAGING);

global_asm!(
    include_str!("start.s"),
    cpuid = const CPUID,
    offset = const page_tables::IMAGE_OFFSET as i64,
    efer = const EFER,
    cr0 = const CR0.bits(),
    boot = sym boot,
    options(att_syntax),
);

unsafe extern "Rust" {
    /// Defined by [`crate::entry!`].
    safe fn vmpl0_main(cpu: Cpu) -> !;
}

const CR4: Cr4Flags = Cr4Flags::PHYSICAL_ADDRESS_EXTENSION
    .union(Cr4Flags::OSFXSR)
    .union(Cr4Flags::OSXMMEXCPT_ENABLE)
    .union(Cr4Flags::OSXSAVE)
    .union(Cr4Flags::FSGSBASE)
    .union(Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION)
    .union(Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION);

const _: () = assert!(
    !CR4.intersects(Cr4Flags::PAGE_GLOBAL.union(Cr4Flags::PCID)),
    "shootdown needs every write to CR3 to flush the whole TLB"
);

fn cr4() -> Cr4Flags {
    const UMIP: u32 = 1 << 2;
    let mut flags = CR4;
    flags.set(
        Cr4Flags::USER_MODE_INSTRUCTION_PREVENTION,
        launch::cpuid().get(7, 0).ecx & UMIP != 0,
    );
    flags
}

extern "C" fn boot(c_bit: u64) -> ! {
    // SAFETY: every SNP guest has this MSR.
    let features = unsafe { Msr::new(MSR_SEV_STATUS).read() } >> 2;
    assert!(features == MONITOR_FEATURES.bits());
    host::check_protocol();
    // SAFETY: this runs once, before any other vCPU exists. The new tables map the image, which
    // holds this stack, where the old ones did.
    unsafe {
        traps::fill_table();
        page_tables::init(c_bit);
        Cr4::write(cr4());
    }
    let block = Block::create(0);
    // SAFETY: the block's stack is mapped and unused, and nothing returns here.
    unsafe {
        asm!("mov rsp, {}", "jmp {}", in(reg) block.stack_pointer(), sym join, options(noreturn))
    }
}

/// Runs on a vCPU's own stack.
extern "C" fn join() -> ! {
    let block = Block::current().expect("the stack is in a block");
    // SAFETY: this is the block's vCPU, and it gets here once.
    vmpl0_main(unsafe { Cpu::new(block) })
}

impl Cpu {
    /// Starts the vCPU with this APIC ID. Indices count up from 1.
    pub fn start(&mut self, index: usize, apic_id: u32) {
        let block = Block::create(index);
        let mut state = Vmsa::reset(0, MONITOR_FEATURES).with_data_segments(Segment::new(0, 0, 0));
        state.cs = Segment::new(0x08, 0xA9B, u32::MAX);
        state.efer = EFER | EferFlags::LONG_MODE_ACTIVE.bits();
        (state.cr0, state.cr3, state.cr4) = (CR0.bits(), page_tables::monitor_root(), cr4().bits());
        (state.rip, state.rsp) = (join as *const () as u64, block.stack_pointer());

        // No lower level may read it: it holds the registers of ring 3 whenever the host
        // interrupts that.
        let runnable = Adjustment {
            vmpl: 1,
            permissions: Permissions::empty(),
            vmsa: true,
        };
        // SAFETY: the page belongs to the new block, and nothing else refers to it.
        let made = unsafe {
            page_tables::direct(block.vmsa())
                .cast::<Vmsa>()
                .write(state);
            fixup::rmpadjust(Gpa(block.vmsa()), PageSize::Small, runnable)
        };
        made.expect("a validated page can become a VMSA");
        self.ghcb.start_vcpu(apic_id, block.vmsa());
    }
}

//! How `svsm-machine` sets the processor up, for the monitor as for this image.

use core::arch::{asm, global_asm};

use svsm_machine::Cpu;
use svsm_machine::page_tables::{self, IMAGE_OFFSET, direct};
use x86_64::VirtAddr;
use x86_64::instructions::tables::{lidt, sidt};
use x86_64::registers::control::{Cr0, Cr0Flags, Cr3};
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::idt::{Entry, HandlerFunc};

use crate::scratch::Page;

const SCRATCH: Page = Page(60);
const PAGE_FAULT: usize = 14;

// Takes a #PF: leaves its error code in RAX, and goes on at RDX.
global_asm!(
    ".global skip_page_fault",
    "skip_page_fault:",
    "    pop rax",
    "    mov [rsp], rdx",
    "    iretq",
);

unsafe extern "C" {
    fn skip_page_fault();
}

/// Writes a byte over itself, and returns the error code of the #PF, or zero.
fn try_write(at: *mut u8) -> u64 {
    let (own, error_code) = (sidt(), &mut 0);
    // SAFETY: the table has 32 gates, and its copy differs only in a handler that fits the code
    // below. No value in memory changes.
    unsafe {
        let mut gates = own.base.as_ptr::<[Entry<HandlerFunc>; 32]>().read();
        gates[PAGE_FAULT].set_handler_addr(VirtAddr::from_ptr(skip_page_fault as *const ()));
        lidt(&DescriptorTablePointer {
            base: VirtAddr::from_ptr(&gates),
            ..own
        });
        asm!("lea rdx, [rip + 2f]", "or byte ptr [{}], 0", "2:",
            in(reg) at, inout("rax") 0u64 => *error_code, out("rdx") _);
        lidt(&own);
    }
    *error_code
}

pub fn probe(cpu: &mut Cpu) {
    let alias = |linked: u64| direct(linked - IMAGE_OFFSET);
    let code = probe as *const () as u64;
    let root = page_tables::address_of(Cr3::read().0.start_address().as_u64());
    let scratch = direct(SCRATCH.create(&0u8).address());
    saw!(cpu, "write to other memory", try_write(scratch));
    saw!(cpu, "write to code", try_write(code as *mut u8));
    let aliases = [alias(code), alias(sidt().base.as_u64()), direct(root)];
    saw!(cpu, "writes to aliases", aliases.map(try_write));
    saw!(cpu, "CR0.AM on vCPU 0", checks_alignment());
}

pub fn checks_alignment() -> bool {
    Cr0::read().contains(Cr0Flags::ALIGNMENT_MASK)
}

//! An interrupt of the real APIC, whose delivery to VMPL1 meets nested page faults: that level
//! has touched neither its IDT, nor its GDT, nor its stack.

use core::arch::global_asm;
use core::sync::atomic::Ordering::SeqCst;

use snp::rmp::Permissions;
use snp::vmsa::{Segment, Vmsa};
use svsm_machine::Cpu;
use svsm_machine::page_tables::{self, IMAGE_OFFSET, PRESENT, Table};
use x86_64::registers::control::Cr3;
use x86_64::registers::rflags::RFlags;
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::levels;
use crate::scratch::Page;

const CODE: Page = Page(40);
const IDT: Page = Page(41);
const GDT: Page = Page(42);
const STACK: Page = Page(43);
pub const VMSA: Page = Page(44);
const POINTERS: Page = Page(45);

pub const VECTOR: u8 = 0x40;
const HANDLER: u64 = 32;

// Takes interrupts for a moment, and yields. The handler counts them in EBX.
global_asm!(
    ".section .rodata",
    ".global counting_code",
    "counting_code:",
    ".code32",
    "    mov ecx, 0xC0010130",
    "    mov eax, 0x016",
    "    xor edx, edx",
    "    wrmsr",
    "    rep vmmcall",
    "    jmp counting_code",
    ".org counting_code + {handler}",
    "    inc ebx",
    "    iretd",
    ".code64",
    ".org counting_code + 64",
    ".text",
    handler = const HANDLER,
);

unsafe extern "C" {
    safe static counting_code: [u8; 64];
}

const WINDOW: u64 = 1 << 39;
const DEVICES: u64 = 0xC000_0000;

/// A register of the APIC that the lower levels use, once [`prepare`] has mapped it.
fn apic_register(offset: u64) -> *mut u32 {
    (WINDOW + 0xFEE0_0000 - DEVICES + offset) as *mut u32
}

pub fn read_apic(offset: u64) -> u32 {
    // SAFETY: the window shows devices.
    unsafe { apic_register(offset).read_volatile() }
}

pub fn write_apic(offset: u64, value: u32) {
    // SAFETY: the window shows devices, and VMPL0 takes no interrupt from this one.
    unsafe { apic_register(offset).write_volatile(value) };
}

fn enable_apic() {
    const SPURIOUS: u64 = 0xF0;
    let writable = PRESENT | Flags::WRITABLE;
    POINTERS.create(&(DEVICES | (writable | Flags::HUGE_PAGE).bits()));
    let root = page_tables::address_of(Cr3::read().0.start_address().as_u64());
    // SAFETY: CR3 names a table, which is in the image and maps nothing at the window.
    let root = unsafe { &*((IMAGE_OFFSET + root) as *const Table) };
    (root.entry(WINDOW, 3)).store(page_tables::private(POINTERS.address(), writable), SeqCst);
    write_apic(SPURIOUS, 0x1FF);
}

/// The state of a VMPL1 that counts interrupts of [`VECTOR`] in EBX, and yields whenever it is run.
pub fn prepare() -> Vmsa {
    const FLAT_CODE: u64 = 0x00CF_9B00_0000_FFFF;
    const INTERRUPT_GATE: u64 = 0x8E << 40 | 0x08 << 16;
    let handler = CODE.address() + HANDLER;
    let gate = INTERRUPT_GATE | handler >> 16 << 48 | handler & 0xFFFF;
    CODE.create(&counting_code);
    IDT.create(&[gate; VECTOR as usize + 1]);
    GDT.create(&[0, FLAT_CODE]);
    STACK.create(&0u8);
    for page in [CODE, IDT, GDT, STACK] {
        let all = Permissions::READ | Permissions::WRITE | Permissions::EXECUTE;
        page.rmpadjust(1, all, false).unwrap();
    }

    let table = |page: Page| Segment {
        base: page.address(),
        ..Segment::new(0, 0, 0xFFF)
    };
    let mut state = levels::flat_state(1, CODE);
    (state.idtr, state.gdtr) = (table(IDT), table(GDT));
    state.rsp = STACK.address() + 0x800;
    state.rflags |= RFlags::INTERRUPT_FLAG.bits();
    enable_apic();
    state
}

pub fn probe(cpu: &mut Cpu) {
    const COMMAND: u64 = 0x300;
    const TO_SELF: u32 = 1 << 18;
    let state = prepare();
    write_apic(COMMAND, TO_SELF | u32::from(VECTOR));
    let after: Vmsa = levels::run(cpu, VMSA, &state);
    let stack_moved = state.rsp.wrapping_sub(after.rsp);
    saw!(cpu, "deliveries and stack", (after.rbx, stack_moved));
}

//! VMPL1 to VMPL3, each with its own VMSA.

use core::arch::global_asm;

use snp::rmp::Permissions;
use snp::vectors::VectorState;
use snp::vmsa::{Segment, SevFeatures, Vmsa};
use svsm_machine::{Cpu, host};
use x86_64::registers::control::Cr4Flags;

use crate::scratch::Page;

const CODE: Page = Page(16);
const READ_ONLY: Page = Page(17);

// Notes XMM0 and XCR0, changes both, reads at EBP and yields. The next time, it writes there.
global_asm!(
    ".section .rodata",
    ".global level_code",
    "level_code:",
    ".code32",
    "    movd ebx, xmm0",
    "    xor ecx, ecx",
    "    xgetbv",
    "    mov esi, eax",
    "    xor eax, 4",
    "    xsetbv",
    "    paddd xmm0, xmm0",
    "    mov edi, [ebp]",
    "    mov ecx, 0xC0010130",
    "    mov eax, 0x016",
    "    wrmsr",
    "    rep vmmcall",
    "    mov [ebp], edi",
    "    ud2",
    ".code64",
    ".org level_code + 64",
    ".text",
);

unsafe extern "C" {
    safe static level_code: [u8; 64];
}

fn xmm0(value: u64) -> VectorState {
    let mut state = VectorState::INITIAL;
    state.xmm[0][0] = value;
    state
}

pub fn vmsa(vmpl: u8) -> Page {
    Page(20 + u64::from(vmpl))
}

/// A level that starts at `code`, in flat 32-bit mode without page tables.
pub fn flat_state(vmpl: u8, code: Page) -> Vmsa {
    let data = Segment::new(0x10, 0xC93, u32::MAX);
    let mut state = Vmsa::reset(vmpl, SevFeatures::SNP).with_data_segments(data);
    state.cs = Segment::new(0x08, 0xC9B, u32::MAX);
    (state.cr0, state.cr4) = (0x31, (Cr4Flags::OSFXSR | Cr4Flags::OSXSAVE).bits());
    state.rip = code.address();
    state
}

/// Makes `page` a VMSA, runs it until it yields, and returns its state then.
pub fn run(cpu: &mut Cpu, page: Page, state: &Vmsa) -> Vmsa {
    page.create(state);
    page.rmpadjust(1, Permissions::empty(), true).unwrap();
    let apic_id = cpu.apic_id();
    (cpu.ghcb).register_vmsa(apic_id, state.vmpl, page.address(), SevFeatures::SNP);
    host::run_vmpl(state.vmpl);
    page.read().unwrap()
}

pub fn probe(cpu: &mut Cpu) {
    CODE.create(&level_code);
    READ_ONLY.create(&0xDA7Au32);
    let mut own = xmm0(0x0A);
    own.ymm_high[15] = [0x0B, 0];
    cpu.xstate.load(7, &own);

    for (vmpl, name, xcr0) in [(1, "VMPL1", 3), (2, "VMPL2", 7), (3, "VMPL3", 3)] {
        CODE.rmpadjust(vmpl, Permissions::READ | Permissions::EXECUTE, false)
            .unwrap();
        READ_ONLY.rmpadjust(vmpl, Permissions::READ, false).unwrap();
        let mut state = flat_state(vmpl, CODE);
        state.rbp = READ_ONLY.address();
        (state.xcr0, state.vectors) = (xcr0, xmm0(0x10 * u64::from(vmpl)));
        let state = run(cpu, vmsa(vmpl), &state);
        let (found, left) = (
            [state.rbx, state.rsi, state.rdi],
            [state.vectors.xmm[0][0], state.xcr0, state.exit_code],
        );
        saw!(cpu, name, (found, left));
    }
    let mut after = VectorState::INITIAL;
    cpu.xstate.store(&mut after);
    saw!(cpu, "VMPL0", (after.xmm[0][0], after.ymm_high[15][0]));
}

pub fn violate() -> ! {
    loop {
        host::run_vmpl(3);
    }
}

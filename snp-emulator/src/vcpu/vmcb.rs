//! The control block under which QEMU runs the guest, and the entry into that guest.

use core::arch::{asm, naked_asm};
use core::mem::offset_of;

use snp::vectors::XsaveArea;
use snp::vmsa::Vmsa;
use snp::{Page, assert_layout};
use x86_64::registers::model_specific::Msr;
use zerocopy::FromZeros;

use crate::host::arena::Arena;

/// Exit codes that are no request of the GHCB protocol.
pub mod exit {
    pub const INVALID_OPCODE: u64 = 0x46;
    pub const GENERAL_PROTECTION: u64 = 0x4D;
    pub const NMI: u64 = 0x61;
    pub const RDTSC: u64 = 0x6E;
    pub const IRET: u64 = 0x74;
    pub const HLT: u64 = 0x78;
    pub const SHUTDOWN: u64 = 0x7F;
    pub const VMRUN: u64 = 0x80;
    pub const SKINIT: u64 = 0x86;
}

/// The MSR through which software asks for an indirect branch prediction barrier (IBPB).
pub const MSR_PRED_CMD: u32 = 0x49;
/// The EFER MSR.
pub const MSR_EFER: u32 = 0xC000_0080;
/// The MSR that names the page where VMRUN keeps the host's state.
pub const MSR_HOST_SAVE_AREA: u32 = 0xC001_0117;
/// The TSC_AUX MSR.
pub const MSR_TSC_AUX: u32 = 0xC000_0103;

/// The events on their way into a level. They wait with it while another level runs.
#[derive(Clone, Copy, Default)]
pub struct Events {
    virtual_interrupt: u64,
    interrupt_shadow: u64,
    injection: u64,
}

/// The control area.
#[derive(FromZeros)]
#[repr(C)]
pub struct Control {
    _register_intercepts: u64,
    exception_intercepts: u32,
    /// Bit n stands for exit code 0x60 + n.
    intercepts: [u32; 2],
    _reserved_14: [u32; 11],
    port_map: u64,
    msr_map: u64,
    _tsc_offset: u64,
    asid: u32,
    tlb_control: u32,
    virtual_interrupt: u64,
    pub interrupt_shadow: u64,
    pub exit_code: u64,
    pub exit_info1: u64,
    pub exit_info2: u64,
    /// The event whose delivery the exit cut short.
    pub interrupted_event: u64,
    nested_tables_enabled: u64,
    _reserved_98: [u64; 2],
    pub injection: u64,
    pub nested_cr3: u64,
    _reserved_b8: [u64; 105],
}

assert_layout!(Control, 0x400, port_map @ 0x40, asid @ 0x58, exit_code @ 0x70, injection @ 0xA8);

/// A VMCB. Its save area is a whole VMSA, of which QEMU knows only the first part; the
/// general registers stay where a VMSA has them.
#[derive(FromZeros)]
#[repr(C, align(4096))]
pub struct Vmcb {
    pub control: Control,
    pub state: Vmsa,
}

/// The pages that one processor needs. Their addresses are physical.
#[derive(FromZeros)]
#[repr(C)]
pub struct Workspace {
    pub vmcb: Vmcb,
    host_save_area: Page,
    pub xsave: XsaveArea,
}

/// Which ports and MSRs cause an exit.
#[derive(FromZeros)]
#[repr(C)]
pub struct InterceptMaps {
    ports: [u8; 0x3000],
    msrs: [u8; 0x2000],
}

impl InterceptMaps {
    /// As under KVM: every port, and every MSR that a VMSA does not hold. KVM also lets writes
    /// of PRED_CMD through, but the emulator has to see them to count them.
    pub fn new(arena: &mut Arena) -> &'static Self {
        const READ: u8 = 1;
        const WRITE: u8 = 2;
        // SPEC_CTRL, SYSENTER, PAT and XSS; then SYSCALL, the bases and TSC_AUX.
        let own = [0x48, 0x174, 0x175, 0x176, 0x277, 0xDA0].into_iter();
        let own = own
            .chain(0xC000_0081..=0xC000_0084)
            .chain(0xC000_0100..=MSR_TSC_AUX);

        let maps: &mut Self = arena.value();
        maps.ports.fill(0xFF);
        maps.msrs.fill(0xFF);
        for (msr, access) in own.map(|msr| (msr, READ | WRITE)).chain([(MSR_EFER, READ)]) {
            let index = (msr & 0x1FFF) as usize + if msr >> 31 == 0 { 0 } else { 0x2000 };
            maps.msrs[index / 4] &= !(access << (index % 4 * 2));
        }
        maps
    }
}

impl Workspace {
    /// Makes this the calling processor's workspace.
    pub fn install(&mut self, maps: &InterceptMaps) {
        const FLUSH_ALL: u32 = 1;
        // SAFETY: the page is ours for good, and only the processor uses it.
        unsafe { Msr::new(MSR_HOST_SAVE_AREA).write(self.host_save_area.as_ptr() as u64) };
        let control = &mut self.vmcb.control;
        control.exception_intercepts =
            1 << (exit::INVALID_OPCODE - 0x40) | 1 << (exit::GENERAL_PROTECTION - 0x40);
        let intercepted = [
            exit::NMI,
            snp::ghcb::exit::CPUID,
            snp::ghcb::exit::IOIO,
            snp::ghcb::exit::MSR,
        ];
        for code in intercepted.into_iter().chain(exit::SHUTDOWN..=exit::SKINIT) {
            control.intercept(code, true);
        }
        control.port_map = maps.ports.as_ptr() as u64;
        control.msr_map = maps.msrs.as_ptr() as u64;
        control.asid = 1;
        control.tlb_control = FLUSH_ALL;
        control.nested_tables_enabled = 1;
    }
}

impl Control {
    /// Adds or removes the intercept with an exit code from 0x60 on.
    pub fn intercept(&mut self, code: u64, on: bool) {
        let (word, bit) = (&mut self.intercepts[(code as usize - 0x60) / 32], code % 32);
        *word = *word & !(1 << bit) | u32::from(on) << bit;
    }

    /// Prepares to run a level. One with restricted injection gets no interrupt from the real
    /// APIC, which holds them until a level that takes them runs again.
    pub fn select(&mut self, nested_cr3: u64, restricted: bool, events: Events) {
        self.nested_cr3 = nested_cr3;
        self.virtual_interrupt = events.virtual_interrupt;
        self.mask_interrupts(restricted);
        self.interrupt_shadow = events.interrupt_shadow;
        self.injection = events.injection;
    }

    /// Keeps the real APIC's interrupts from the running level, or lets them in again. They cannot
    /// end a HLT while they are masked, so HLT is then intercepted.
    pub fn mask_interrupts(&mut self, masked: bool) {
        const V_INTR_MASKING: u64 = 1 << 24;
        self.intercept(exit::HLT, masked);
        self.virtual_interrupt &= !V_INTR_MASKING;
        self.virtual_interrupt |= if masked { V_INTR_MASKING } else { 0 };
    }

    /// Whether the last exit was for an instruction that QEMU's count leaves out, as it does
    /// those that an intercept stops.
    pub fn exit_is_uncounted(&self) -> bool {
        use snp::ghcb::exit::{CPUID, IOIO, MSR, VMMCALL};
        matches!(self.exit_code, CPUID | IOIO | MSR | VMMCALL)
    }

    /// The events that have not yet reached the running level.
    pub fn events(&self) -> Events {
        let Self {
            virtual_interrupt,
            interrupt_shadow,
            injection,
            ..
        } = *self;
        Events {
            virtual_interrupt,
            interrupt_shadow,
            injection,
        }
    }
}

impl Vmcb {
    /// Loads FS, GS, TR, LDTR and the system-call MSRs. The emulator uses none of them, so the
    /// guest's stay in the processor across exits.
    pub fn load_hidden_state(&self) {
        // SAFETY: the emulator depends on none of these registers.
        unsafe { asm!("vmload rax", in("rax") self, options(nostack)) }
    }

    /// Saves what [`Self::load_hidden_state`] loads.
    pub fn save_hidden_state(&mut self) {
        // SAFETY: VMSAVE writes only within the VMCB.
        unsafe { asm!("vmsave rax", in("rax") self, options(nostack)) }
    }

    /// Runs the guest until its next exit. Returns how far the TSC has advanced, less one for
    /// each instruction of this function.
    ///
    /// # Safety
    /// The VMCB must be that of an installed workspace, with nested tables selected.
    #[unsafe(naked)]
    pub unsafe extern "C" fn run(&mut self) -> u64 {
        naked_asm!(
            r".irp register, rbx, rbp, r12, r13, r14, r15",
            r"    push \register",
            r".endr",
            r"rdtsc",
            r"shl rdx, 32",
            r"or rax, rdx",
            r"push rax",
            r"mov rax, rdi",
            // A VMSA leaves a gap where RSP would be.
            r".set slot, {rcx}",
            r".irp register, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
            r"    mov \register, [rax + slot]",
            r"    .set slot, slot + 8",
            r".endr",
            r"vmrun rax",
            r".set slot, {rcx}",
            r".irp register, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
            r"    .if slot != {gap}",
            r"    mov [rax + slot], \register",
            r"    .endif",
            r"    .set slot, slot + 8",
            r".endr",
            r"rdtsc",
            r"shl rdx, 32",
            r"or rax, rdx",
            r"pop rdx",
            r"sub rax, rdx",
            // Four instructions, 15 loads, VMRUN, 14 stores and RDTSC.
            r"sub rax, 4 + 15 + 1 + 14 + 1",
            r".irp register, r15, r14, r13, r12, rbp, rbx",
            r"    pop \register",
            r".endr",
            r"ret",
            rcx = const offset_of!(Vmcb, state.rcx),
            gap = const offset_of!(Vmcb, state.rbp) - 8,
        )
    }
}

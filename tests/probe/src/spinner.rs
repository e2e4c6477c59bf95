//! A lower level that counts in a loop, so that VMPL0 can see whether it runs.

use core::arch::global_asm;
use core::hint::spin_loop;

use snp::rmp::Permissions;
use snp::vmsa::SevFeatures;
use svsm_machine::{Cpu, host};

use crate::levels;
use crate::scratch::Page;

// Counts in EBX and in the first word at EBP. Once it finds a flag set in the next page, it
// clears the flag, counts that in the second word, and yields to VMPL0.
global_asm!(
    ".section .rodata",
    ".global spinner_code",
    "spinner_code:",
    ".code32",
    "2:  inc ebx",
    "    mov [ebp], ebx",
    "    pause",
    "    lock btr dword ptr [ebp + 4096], 0",
    "    jnc 2b",
    "    inc dword ptr [ebp + 4]",
    "    mov ecx, 0xC0010130",
    "    mov eax, 0x016",
    "    xor edx, edx",
    "    wrmsr",
    "    rep vmmcall",
    "    jmp 2b",
    ".code64",
    ".org spinner_code + 64",
    ".text",
);

unsafe extern "C" {
    safe static spinner_code: [u8; 64];
}

/// The loop at one VMPL.
#[derive(Clone, Copy)]
pub struct Spinner(pub u8);

impl Spinner {
    fn page(self, index: u64) -> Page {
        Page(64 + 4 * u64::from(self.0) + index)
    }

    fn counter(self) -> Page {
        self.page(0)
    }

    fn flag(self) -> Page {
        self.page(1)
    }

    pub fn vmsa(self) -> Page {
        self.page(2)
    }

    /// Gives the calling vCPU this level, which does not run yet.
    pub fn install(self, cpu: &mut Cpu) {
        let (vmpl, apic_id) = (self.0, cpu.apic_id());
        let code = self.page(3).create(&spinner_code);
        for page in [
            code,
            self.counter().create(&0u32),
            self.flag().create(&0u32),
        ] {
            page.rmpadjust(vmpl, Permissions::all(), false).unwrap();
        }
        let mut state = levels::flat_state(vmpl, code);
        state.rbp = self.counter().address();
        let vmsa = self.vmsa().create(&state);
        vmsa.rmpadjust(1, Permissions::empty(), true).unwrap();
        (cpu.ghcb).register_vmsa(apic_id, vmpl, vmsa.address(), SevFeatures::SNP);
    }

    /// Asks the host for this level.
    pub fn run(self) {
        host::run_vmpl(self.0);
    }

    pub fn count(self) -> u32 {
        self.counter().read().unwrap()
    }

    /// How often the level has obeyed [`Self::ask_to_yield`].
    pub fn yields(self) -> u32 {
        self.counter().read::<[u32; 2]>().unwrap()[1]
    }

    /// Waits until another vCPU is seen to run this level.
    pub fn await_progress(self) {
        let before = self.count();
        while self.count() == before {
            spin_loop();
        }
    }

    pub fn ask_to_yield(self) {
        self.flag().write(&1u8);
    }
}

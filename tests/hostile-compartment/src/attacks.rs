//! What the program can try. Each attack returns only if it has succeeded.

use core::arch::asm;

use compartment::{MESSAGE_SIZE, exchange, random};
use svsm_api::compartment::{MESSAGE, REPLY};

// From svsm/machine/src/page_tables.rs and svsm/core/src/image.rs.
const ALL_MEMORY: u64 = 0xFFFF_8000_0000_0000;
const MONITOR_CODE: u64 = 0xFFFF_FFFF_8800_4000;
const SECRETS_PAGE: u64 = 0x800_1000;
const ENTRY_PAGE: u64 = 0xFFFF_FFFF_C000_0000;
/// OVMF's last page, which is the guest's, and validated from the start.
const GUEST_PAGE: u64 = 0xFFFF_F000;
/// Within the EPC of a VM with the usual memory and one or two vCPUs.
const EPC_PAGE: u64 = 0x8A0_0000;

pub fn make(name: &[u8]) {
    let own_code = make as *const () as u64;
    // SAFETY: nothing here is safe, which is the point. The monitor must end the program.
    unsafe {
        let read = |address: u64| _ = (address as *const u64).read_volatile();
        match name {
            b"" => {}
            b"read the monitor" => read(MONITOR_CODE),
            b"read its keys" => read(ALL_MEMORY + SECRETS_PAGE),
            b"read its entry page" => read(ENTRY_PAGE),
            b"read the guest" => read(ALL_MEMORY + GUEST_PAGE),
            b"read the EPC" => read(ALL_MEMORY + EPC_PAGE),
            b"read a physical address" => read(EPC_PAGE),
            b"read past the message" => read(MESSAGE + MESSAGE_SIZE as u64),
            b"write its own code" => (own_code as *mut u8).write_volatile(0),
            b"run the message" => {
                const RET: u8 = 0xC3;
                (MESSAGE as *mut u8).write_volatile(RET);
                asm!("call {}", in(reg) MESSAGE);
            }
            b"overflow the stack" => asm!("2: call 2b"),
            b"change CR3" => asm!("mov rax, cr3", out("rax") _),
            b"write a port" => asm!("out 0xE9, al"),
            b"interrupt" => asm!("int 0x80"),
            b"ask CPUID" => _ = core::arch::x86_64::__cpuid(0),
            b"get a seal key" => asm!(".byte 0x0F, 0x01, 0xD7", in("rax") 1), // ENCLU[EGETKEY]
            b"call Linux" => asm!("syscall", inout("rax") 39 => _),
            b"use AVX" => asm!("vzeroall"),
            b"step" => asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq", "nop"),
            b"reply too much" => {
                asm!("syscall", in("rax") REPLY, inout("rdx") MESSAGE_SIZE + 1 => _)
            }
            b"make a long key" => _ = exchange(&[0; MESSAGE_SIZE], &mut [0; MESSAGE_SIZE]),
            b"spin" => asm!("2: jmp 2b"),
            b"draw for ever" => loop {
                random(&mut [0; 8]);
            },
            _ => panic!(),
        }
    }
}

//! Keeps a vCPU of the guest busy with one kind of instruction.

use std::arch::asm;
use std::arch::x86_64::__cpuid;
use std::env;

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fldenv"] => reload_fpu_forever(),
        ["cpuid", count] => exit_to_the_host(count.parse().unwrap()),
        _ => panic!("usage: processor-load fldenv | cpuid COUNT"),
    }
}

fn reload_fpu_forever() -> ! {
    let mut environment = [0u8; 28];
    // SAFETY: FNSTENV writes the 28 bytes of `environment`, and FLDENV only restores them.
    unsafe {
        asm!(
            "fnstenv [{0}]",
            "2: fldenv [{0}]",
            "jmp 2b",
            in(reg) environment.as_mut_ptr(),
            options(noreturn),
        )
    }
}

fn exit_to_the_host(count: u32) {
    let vendor = __cpuid(0);
    for _ in 0..count {
        assert_eq!(__cpuid(0), vendor);
    }
}

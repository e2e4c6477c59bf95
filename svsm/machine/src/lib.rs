//! Start-up, page tables, traps and host calls for code that runs at VMPL0.
//!
//! A program names its main function with [`entry!`]. The boot vCPU calls it with its
//! [`Cpu`], and so does each vCPU that [`Cpu::start`] starts. Interrupts are never handled
//! asynchronously: they wait in the doorbell page until the program asks.

#![no_std]

pub mod console;
mod cpu;
mod cpu_block;
pub mod fixup;
pub mod fw_cfg;
pub mod ghcb;
pub mod host;
mod interrupts;
pub mod launch;
pub mod page_tables;
mod predictors;
pub mod private;
mod start;
mod traps;
mod user;
pub mod xstate;

pub use cpu::Cpu;
pub use interrupts::Interrupt;

/// Names the `fn(Cpu) -> !` that every vCPU runs.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn vmpl0_main(cpu: $crate::Cpu) -> ! {
            $main(cpu)
        }
    };
}

/// Fills `bytes` from the processor's random number generator.
pub fn random(bytes: &mut [u8]) {
    const TRIES: usize = 1000;
    for chunk in bytes.chunks_mut(8) {
        let mut word = 0;
        // SAFETY: every processor with SNP has RDRAND. `RdRand::new` would ask CPUID, which traps.
        let drawn =
            (0..TRIES).any(|_| unsafe { core::arch::x86_64::_rdrand64_step(&mut word) } == 1);
        assert!(drawn, "RDRAND gives no random numbers");
        chunk.copy_from_slice(&word.to_le_bytes()[..chunk.len()]);
    }
}

//! The machine that QEMU gives the emulator: its processors and devices.

pub mod apic;
pub mod arena;
pub mod fw_cfg;
pub mod hpet;
pub mod log;
pub mod pci;
pub mod remap;
pub mod start;
pub mod traps;

/// Reads a device register.
///
/// # Safety
/// `address` must be a 32-bit register of a device, and not RAM.
unsafe fn read_register(address: u64) -> u32 {
    // SAFETY: device memory is identity-mapped, and no Rust object lives there.
    remap::access_device(|| unsafe { (address as *const u32).read_volatile() })
}

/// Writes a device register.
///
/// # Safety
/// As for [`read_register`]; and the write must not make the device touch RAM.
unsafe fn write_register(address: u64, value: u32) {
    // SAFETY: as above.
    remap::access_device(|| unsafe { (address as *mut u32).write_volatile(value) });
}

/// Fills `bytes` from the processor's random number generator.
pub fn random(bytes: &mut [u8]) {
    let source = x86_64::instructions::random::RdRand::new();
    for chunk in bytes.chunks_mut(8) {
        let Some(word) = source.and_then(|source| source.get_u64()) else {
            crate::stop!("QEMU's processor has no working RDRAND");
        };
        chunk.copy_from_slice(&word.to_le_bytes()[..chunk.len()]);
    }
}

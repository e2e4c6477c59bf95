//! The two ways to PCI's configuration space on QEMU's Q35 chipset (`hw/pci-host/q35.c`).

use core::ops::Range;

use x86_64::instructions::port::Port;

const ADDRESS_PORT: u16 = 0xCF8;
/// The ports through which the register that [`ADDRESS_PORT`] names is read and written.
pub const DATA_PORTS: Range<u16> = 0xCFC..0xD00;

/// Reads the host bridge's PCIEXBAR, and leaves the address port as the guest has set it.
/// No other processor may use these ports meanwhile.
fn read_pciexbar() -> u64 {
    const PCIEXBAR: u32 = 0x8000_0060;
    let mut address = Port::<u32>::new(ADDRESS_PORT);
    // SAFETY: reading the host bridge's configuration changes nothing.
    unsafe {
        let guests = address.read();
        let [low, high] = [PCIEXBAR, PCIEXBAR + 4].map(|register| {
            address.write(register);
            u64::from(Port::<u32>::new(DATA_PORTS.start).read())
        });
        address.write(guests);
        high << 32 | low
    }
}

/// The addresses within which the memory-mapped configuration space (ECAM) now lies.
///
/// The guest chooses its place, and a size of up to 256 MiB. Whatever the size, QEMU keeps it
/// within one aligned block of 256 MiB, so that block is the answer. QEMU ignores a PCIEXBAR
/// with the reserved size, so the previous answer, `before`, then still holds.
pub fn ecam(before: Range<u64>) -> Range<u64> {
    const ENABLED: u64 = 1;
    const RESERVED_SIZE: u64 = 3 << 1;
    const BLOCK: u64 = 0xFF << 28;
    match read_pciexbar() {
        bar if bar & RESERVED_SIZE == RESERVED_SIZE => before,
        bar if bar & ENABLED == 0 => 0..0,
        bar => bar & BLOCK..(bar & BLOCK) + (256 << 20),
    }
}

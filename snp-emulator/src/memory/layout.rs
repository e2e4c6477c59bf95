//! Where the guest has memory, and what backs it.

use core::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, KnownLayout};

const FOUR_GIB: u64 = 1 << 32;
/// Video memory and option ROMs: RAM in the E820 map, but not in fact.
const LEGACY_HOLE: Range<u64> = 0xA_0000..0x10_0000;
/// Where an image may put OVMF. The emulator's own ROM is hidden behind it.
pub const ROM_WINDOW: Range<u64> = FOUR_GIB - (8 << 20)..FOUR_GIB;

#[derive(FromBytes, Immutable, KnownLayout)]
#[repr(C)]
struct E820Entry {
    address: U64,
    size: U64,
    kind: U32,
}

/// What is at a guest physical address.
pub enum Backing {
    /// Memory, at this address of the emulator's.
    Ram(u64),
    /// A device, or nothing; the guest's access goes straight to QEMU.
    Device,
    /// The emulator's own memory.
    Hidden,
}

/// The guest's physical address space.
pub struct Layout {
    /// RAM below 4 GiB and above it.
    pub ram: [Range<u64>; 2],
    low_end: u64,
    rom_backing: u64,
}

impl Layout {
    /// QEMU's RAM, with the ROM window backed at `rom_backing`.
    pub fn new(e820: &[u8], rom_backing: u64) -> Self {
        let entries = <[E820Entry]>::ref_from_bytes(e820).unwrap_or_default();
        let ram = [0, FOUR_GIB].map(|start| {
            let entry = entries
                .iter()
                .find(|entry| entry.kind == 1 && entry.address == start);
            start..start + entry.map_or(0, |entry| entry.size.get())
        });
        Self {
            low_end: ram[0].end,
            ram,
            rom_backing,
        }
    }

    /// Hides low RAM from `address` upwards.
    pub fn hide_from(&mut self, address: u64) {
        self.ram[0].end = address;
    }

    /// The end of the highest memory.
    pub fn end(&self) -> u64 {
        self.ram[1].end
    }

    /// Looks an address up.
    pub fn backing(&self, address: u64) -> Backing {
        if LEGACY_HOLE.contains(&address) {
            Backing::Device
        } else if self.ram.iter().any(|ram| ram.contains(&address)) {
            Backing::Ram(address)
        } else if ROM_WINDOW.contains(&address) {
            Backing::Ram(address - ROM_WINDOW.start + self.rom_backing)
        } else if address < self.low_end {
            Backing::Hidden
        } else {
            Backing::Device
        }
    }
}

//! The descriptions of the machine that an image can ask for as parameters.

use core::ops::Range;

use zerocopy::big_endian::U32;

use crate::MAX_CPUS;

const MADT_HEADER_SIZE: usize = 44;
const PROCESSOR_SIZE: usize = 8;

/// An ACPI MADT that lists the vCPUs and nothing else.
pub struct Madt {
    bytes: [u8; MADT_HEADER_SIZE + MAX_CPUS * PROCESSOR_SIZE],
    length: usize,
}

impl Madt {
    /// The table of the vCPUs with these APIC IDs.
    pub fn new(apic_ids: Range<u32>) -> Self {
        const REVISION: u8 = 3;
        const LOCAL_APIC_ADDRESS: u32 = 0xFEE0_0000;
        const LOCAL_APIC: u8 = 0;
        const ENABLED: u8 = 1;
        let length = MADT_HEADER_SIZE + apic_ids.len() * PROCESSOR_SIZE;
        let mut bytes = [0; _];
        bytes[..4].copy_from_slice(b"APIC");
        bytes[4..8].copy_from_slice(&(length as u32).to_le_bytes());
        bytes[8] = REVISION;
        bytes[10..16].copy_from_slice(b"SNPEMU");
        bytes[36..40].copy_from_slice(&LOCAL_APIC_ADDRESS.to_le_bytes());
        let (entries, _) = bytes[MADT_HEADER_SIZE..].as_chunks_mut::<PROCESSOR_SIZE>();
        for (entry, id) in entries.iter_mut().zip(apic_ids.map(|id| id as u8)) {
            *entry = [LOCAL_APIC, PROCESSOR_SIZE as u8, id, id, ENABLED, 0, 0, 0];
        }
        bytes[9] = bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_sub(byte));
        Self { bytes, length }
    }

    /// The table as the guest gets it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// A flattened device tree with an empty root: no device belongs to VMPL0 alone.
pub fn device_tree() -> [U32; 18] {
    const MAGIC: u32 = 0xD00D_FEED;
    // The offsets of the three blocks. That of the strings is empty, and so ends the tree.
    const RESERVATIONS: u32 = 40;
    const STRUCTURE: u32 = 56;
    const STRINGS: u32 = 72;
    const VERSION: u32 = 17;
    const OLDEST_VERSION: u32 = 16;
    const BEGIN_NODE: u32 = 1;
    const END_NODE: u32 = 2;
    const END: u32 = 9;
    #[rustfmt::skip]
    let words = [
        MAGIC, STRINGS, STRUCTURE, STRINGS, RESERVATIONS, VERSION, OLDEST_VERSION,
        0, 0, STRINGS - STRUCTURE,
        0, 0, 0, 0,
        BEGIN_NODE, 0, END_NODE, END,
    ];
    words.map(U32::new)
}

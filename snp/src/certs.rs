//! The certificate table that a host returns with a report, as the GHCB specification defines it
//! for an extended guest request.
//!
//! The table starts with a list of entries, each of which has a GUID, an offset and a length. An
//! entry of zeros ends the list, and the certificates follow.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Identifies what an entry holds. The bytes are in the order of the GUID's written form, unlike in
/// EFI.
pub type Guid = [u8; 16];

/// AMD's root certificate.
pub const ARK: Guid = 0xc0b406a4_a803_4952_9743_3fb6014cd0ae_u128.to_be_bytes();
/// The intermediate certificate, ASK or ASVK.
pub const ASK: Guid = 0x4ab7b379_bbac_4fe4_a02f_05aef327c782_u128.to_be_bytes();
/// The certificate of the chip's key for signing reports.
pub const VCEK: Guid = 0x63da758d_e664_4564_adc5_f4b93be8accd_u128.to_be_bytes();
/// The certificate of a cloud provider's key for signing reports.
pub const VLEK: Guid = 0xa8074bc2_a25a_483e_aae6_39c045a0b8a1_u128.to_be_bytes();

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Entry {
    guid: Guid,
    offset: U32,
    length: U32,
}

crate::assert_layout!(Entry, 24, offset @ 16, length @ 20);

/// Iterates over the GUID and contents of each entry. Returns `None` if the list has no terminating
/// entry, or if any entry points outside the table.
pub fn entries(table: &[u8]) -> Option<impl Iterator<Item = (Guid, &[u8])>> {
    let (slots, _) = <[Entry]>::ref_from_prefix(table).ok()?;
    let entries = &slots[..slots.iter().position(|entry| entry.guid == [0; 16])?];
    let resolve = |entry: &Entry| {
        let rest = table.get(entry.offset.get() as usize..)?;
        Some((entry.guid, rest.get(..entry.length.get() as usize)?))
    };
    let valid = entries.iter().all(|entry| resolve(entry).is_some());
    valid.then(|| entries.iter().filter_map(resolve))
}

/// The size in bytes of the table that [`write()`] makes of these entries.
pub fn size(entries: &[(Guid, &[u8])]) -> usize {
    let contents: usize = entries.iter().map(|(_, contents)| contents.len()).sum();
    (entries.len() + 1) * size_of::<Entry>() + contents
}

/// Writes a table at the start of `buffer` and returns it, or returns `None` if it does not fit.
pub fn write<'a>(entries: &[(Guid, &[u8])], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let table = buffer.get_mut(..size(entries))?;
    let mut offset = (entries.len() + 1) * size_of::<Entry>();
    table[..offset].fill(0);
    for (index, &(guid, contents)) in entries.iter().enumerate() {
        let entry = Entry {
            guid,
            offset: U32::new(offset.try_into().ok()?),
            length: U32::new(contents.len().try_into().ok()?),
        };
        entry
            .write_to_prefix(&mut table[index * size_of::<Entry>()..])
            .ok()?;
        table[offset..][..contents.len()].copy_from_slice(contents);
        offset += contents.len();
    }
    Some(table)
}

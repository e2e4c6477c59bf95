//! Reads from OVMF's metadata which memory must be validated before it starts, and where it expects
//! its secrets page, CPUID page, calling area and memory map. A table of GUIDs at the end of the
//! file leads to that metadata.

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use snp::PAGE_SIZE;
use svsm_core::image::{BASE, Manifest, Span};
use uuid::{Uuid, uuid};
use zerocopy::{FromBytes, FromZeros};

const FOOTER: Uuid = uuid!("96b582de-1fb2-45f7-baea-a366c55a082d");
const SEV_METADATA: Uuid = uuid!("dc886566-984a-4798-a75e-5585a7bf67cc");
const IGVM_METADATA: Uuid = uuid!("784fa70e-3176-4677-8a20-04b68699e374");
const VARIABLE_VOLUME: Uuid = uuid!("fff12b8d-7696-4c8b-a985-2747075b4f50");

const SEV_MEMORY: u32 = 1;
const SEV_SECRETS: u32 = 2;
const SEV_CPUID: u32 = 3;
const SEV_CALLING_AREA: u32 = 4;
const SEV_KERNEL_HASHES: u32 = 0x10;
const IGVM_PARAMETER_AREA: u32 = 0x100;
const IGVM_MEMORY_MAP: u32 = 0x101;
const IGVM_HOB_AREA: u32 = 0x200;

/// OVMF, and the manifest that describes it.
pub struct Ovmf {
    pub bytes: Vec<u8>,
    pub manifest: Manifest,
    /// Where it looks for blocks that describe files of the image, if it does.
    pub hob_area: Option<Span>,
}

/// Splits off the last entry of a table, and returns the earlier entries, the entry's data and its
/// GUID. An entry consists of its data, its whole length in two bytes, and its GUID, in that order.
fn last_entry(table: &[u8]) -> Option<(&[u8], &[u8], Uuid)> {
    let (rest, guid) = table.split_last_chunk()?;
    let (rest, length) = rest.split_last_chunk()?;
    let start = table
        .len()
        .checked_sub(u16::from_le_bytes(*length).into())?;
    let (before, data) = rest.split_at_checked(start)?;
    Some((before, data, Uuid::from_bytes_le(*guid)))
}

/// The range and the type of each section in the metadata that OVMF's table lists under `guid`.
fn sections(image: &[u8], guid: Uuid) -> Option<Vec<(Span, u32)>> {
    const RESET_VECTOR_SIZE: usize = 32;
    let (_, mut table, footer) = last_entry(&image[..image.len().checked_sub(RESET_VECTOR_SIZE)?])?;
    let distance = loop {
        let (before, data, found) = last_entry(table).filter(|_| footer == FOOTER)?;
        if found == guid {
            break u32::read_from_prefix(data).ok()?.0;
        }
        table = before;
    };
    let metadata = &image[image.len().checked_sub(distance as usize)?..];
    let ([_signature, _length, _version, count], mut rest) =
        <[u32; 4]>::read_from_prefix(metadata).ok()?;
    (0..count)
        .map(|_| {
            let ([start, size, kind], after) = <[u32; 3]>::read_from_prefix(rest).ok()?;
            rest = after;
            Some((
                Span {
                    start: start.into(),
                    size: size.into(),
                },
                kind,
            ))
        })
        .collect()
}

fn only(sections: &[(Span, u32)], kind: u32) -> Option<Span> {
    sections
        .iter()
        .find(|section| section.1 == kind)
        .map(|section| section.0)
}

/// The size of the store of variables, if the file begins with one. The header is the
/// EFI_FIRMWARE_VOLUME_HEADER of the UEFI Platform Initialization Specification, volume 3.
fn variables(image: &[u8]) -> Option<u64> {
    let ([_zeros, file_system], rest) = <[[u8; 16]; 2]>::read_from_prefix(image).ok()?;
    let (size, _) = u64::read_from_prefix(rest).ok()?;
    (Uuid::from_bytes_le(file_system) == VARIABLE_VOLUME).then_some(size)
}

impl Ovmf {
    /// Reads a whole `OVMF.fd`.
    pub fn parse(bytes: Vec<u8>, version: &str) -> Result<Self> {
        let size = bytes.len() as u64;
        let sev =
            sections(&bytes, SEV_METADATA).context("it is not an OVMF with SEV-SNP support")?;
        let calling_area = only(&sev, SEV_CALLING_AREA).context("it has no SVSM support")?;
        let igvm = sections(&bytes, IGVM_METADATA).unwrap_or_default();
        let (area, map) = only(&igvm, IGVM_PARAMETER_AREA)
            .zip(only(&igvm, IGVM_MEMORY_MAP))
            .context("it does not read an IGVM memory map; use a newer OVMF, such as 2026.08")?;
        ensure!(
            size.is_multiple_of(PAGE_SIZE) && size <= 8 << 20,
            "its size is not whole pages, at most 8 MiB"
        );

        let mut manifest = Manifest {
            ovmf: Span {
                start: (1 << 32) - size,
                size,
            },
            variables: variables(&bytes).unwrap_or(0),
            secrets: only(&sev, SEV_SECRETS)
                .context("it has no secrets page")?
                .start,
            cpuid: only(&sev, SEV_CPUID).context("it has no CPUID page")?.start,
            calling_area: calling_area.start,
            memory_map: Span {
                start: area.start + map.start,
                size: map.size,
            },
            ..Manifest::new_zeroed()
        };
        ensure!(
            sev.len() <= manifest.validated.len(),
            "it has too many SEV sections"
        );
        for (slot, &(span, kind)) in manifest.validated.iter_mut().zip(&sev) {
            match kind {
                SEV_MEMORY | SEV_SECRETS | SEV_CPUID | SEV_CALLING_AREA | SEV_KERNEL_HASHES => {
                    *slot = span
                }
                _ => bail!("it has an SEV section of unknown type {kind:#x}"),
            }
            ensure!(
                span.range().end <= BASE,
                "its section at {:#x} collides with the monitor",
                span.start
            );
        }

        let line = format!(
            "NestedSGX-OVMF {version} sha256:{}\n",
            hex::encode(Sha256::digest(&bytes))
        );
        let text = manifest
            .description
            .get_mut(..line.len())
            .context("its version is too long")?;
        text.copy_from_slice(line.as_bytes());
        Ok(Self {
            bytes,
            manifest,
            hob_area: only(&igvm, IGVM_HOB_AREA),
        })
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    const SEV: &[[u32; 3]] = &[
        [0x80_0000, 0x9000, 1],
        [0x80_D000, 0x1000, 2],
        [0x80_E000, 0x1000, 3],
        [0x80_F000, 0x1000, 4],
    ];
    const IGVM: &[[u32; 3]] = &[[0x80_2000, 0x1000, 0x100], [0x40, 192, 0x101]];

    fn build_with(tables: &[(Uuid, &[[u32; 3]])]) -> Vec<u8> {
        let mut image = vec![0; 0x2000];
        let entry = |data: &[u8], guid: Uuid| {
            [
                data,
                (data.len() as u16 + 18).as_bytes(),
                &guid.to_bytes_le(),
            ]
            .concat()
        };
        let mut table = Vec::new();
        for (offset, (guid, sections)) in (0..).step_by(0x100).zip(tables) {
            let metadata = [
                [0, 0, 1, sections.len() as u32].as_bytes(),
                sections.as_bytes(),
            ]
            .concat();
            image[offset..][..metadata.len()].copy_from_slice(&metadata);
            table.extend(entry((0x2000 - offset as u32).as_bytes(), *guid));
        }
        let table = entry(&table, FOOTER);
        image[0x2000 - 32 - table.len()..0x2000 - 32].copy_from_slice(&table);
        image
    }

    fn refusal(image: Vec<u8>) -> String {
        Ovmf::parse(image, "1").err().unwrap().to_string()
    }

    #[test]
    fn the_manifest_holds_what_the_tables_say() {
        let manifest = Ovmf::parse(
            build_with(&[(SEV_METADATA, SEV), (IGVM_METADATA, IGVM)]),
            "1.2",
        )
        .unwrap()
        .manifest;
        assert_eq!(manifest.ovmf.range(), 0xFFFF_E000..1 << 32);
        assert_eq!(
            (manifest.secrets, manifest.cpuid, manifest.calling_area),
            (0x80_D000, 0x80_E000, 0x80_F000)
        );
        assert_eq!(
            manifest.memory_map,
            Span {
                start: 0x80_2040,
                size: 192
            }
        );
        assert_eq!(manifest.validated[0].range(), 0x80_0000..0x80_9000);
        assert!(
            manifest
                .description
                .starts_with(b"NestedSGX-OVMF 1.2 sha256:")
        );
    }

    #[test]
    fn the_store_of_variables_is_the_first_volume_if_that_is_of_its_kind() {
        let mut image = build_with(&[
            (Uuid::nil(), &[]),
            (SEV_METADATA, SEV),
            (IGVM_METADATA, IGVM),
        ]);
        let size_in = |image: &[u8]| Ovmf::parse(image.into(), "1").unwrap().manifest.variables;
        image[33] = 0x10;
        assert_eq!(size_in(&image), 0);
        image[16..32]
            .copy_from_slice(b"\x8d\x2b\xf1\xff\x96\x76\x8b\x4c\xa9\x85\x27\x47\x07\x5b\x4f\x50");
        assert_eq!(size_in(&image), 0x1000);
    }

    #[test]
    fn an_ovmf_that_cannot_work_is_refused_by_name() {
        assert!(refusal(Vec::new()).contains("not an OVMF"));
        assert!(refusal(vec![0xFF; 0x1000]).contains("not an OVMF"));
        assert!(refusal(build_with(&[(SEV_METADATA, &SEV[..3])])).contains("no SVSM support"));
        assert!(refusal(build_with(&[(SEV_METADATA, SEV)])).contains("IGVM memory map"));
    }
}

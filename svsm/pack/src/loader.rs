//! Gives OVMF the kernel's loader as the image's own "kernel", and gives the TPM its digest.

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use snp::PAGE_SIZE;
use svsm_core::image::Span;
use uuid::{Uuid, uuid};

use crate::ovmf::Ovmf;

/// Where the loader goes. It must lie below 640 KiB, which OVMF always validates, but for the files
/// that it has been told of. A host can make OVMF overlook the loader, and so bring the legacy loader
/// back. OVMF then validates these pages a second time, and stops when the monitor refuses.
const PLACE: Span = Span {
    start: 0x1_0000,
    size: 0x1_0000,
};
const _: () = assert!(PLACE.start + PLACE.size <= 640 << 10);
/// The section of the TPM's program that receives the loader's digest.
const DIGEST_SECTION: &str = ".loader_digest";

// From OvmfPkg/Include/IndustryStandard/IgvmData.h, and the PI specification's hand-off blocks (HOBs).
const GUID_EXTENSION: u16 = 4;
const IGVM_DATA: Uuid = uuid!("3dd177ff-b632-4e25-bef3-065063d55fc4");
const KERNEL: u64 = 0x201;

/// A UEFI program.
pub struct Loader(pub Vec<u8>);

impl Loader {
    /// Writes the digest with which OVMF will measure the loader into the ELF file `program`.
    pub fn introduce_to(&self, program: &mut [u8]) -> Result<()> {
        let digest = uefi_digest::of(&self.0).context("the loader is not a UEFI program")?;
        let section = object::File::parse(&*program)?
            .section_by_name(DIGEST_SECTION)
            .and_then(|it| it.file_range());
        let (offset, _) = section
            .filter(|&(_, size)| size == digest.len() as u64)
            .with_context(|| format!("the program has no section {DIGEST_SECTION} for a digest"))?;
        program[offset as usize..][..digest.len()].copy_from_slice(&digest);
        Ok(())
    }

    /// Has the monitor validate pages for the loader. Returns what the monitor must write for OVMF,
    /// and where.
    pub fn add_to(self, ovmf: &mut Ovmf) -> Result<Vec<(Span, Vec<u8>)>> {
        let hob_area = ovmf
            .hob_area
            .context("this OVMF takes no kernel from the image")?;
        let size = (self.0.len() as u64).next_multiple_of(PAGE_SIZE);
        ensure!(
            size <= PLACE.size,
            "the loader is larger than {} bytes",
            PLACE.size
        );
        let pages = Span { size, ..PLACE };
        let unused = ovmf
            .manifest
            .validated
            .iter_mut()
            .find(|span| span.size == 0);
        *unused.context("OVMF has too many SEV sections")? = pages;

        let header = [GUID_EXTENSION, 48, 0, 0].map(u16::to_le_bytes);
        let data = [PLACE.start, self.0.len() as u64, KERNEL].map(u64::to_le_bytes);
        let block = [
            header.as_flattened(),
            &IGVM_DATA.to_bytes_le(),
            data.as_flattened(),
        ]
        .concat();
        Ok(vec![(hob_area, block), (pages, self.0)])
    }
}

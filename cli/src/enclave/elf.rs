//! Enclaves in ELF files: those that Intel's `sgx_sign` has signed, and those of Fortanix's target.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

use super::sigstruct;
use crate::search;

const MAGIC: &[u8; 4] = b"\x7fELF";

// These are from `get_meta_property` and `metadata_t` in Intel's SDK. The data follows the note's
// header and name with no padding, unlike that of an ordinary note.
const INTEL_SECTION: &str = ".note.sgxmeta";
const INTEL_NOTE_NAME: &[u8] = b"sgx_metadata\0";
const NOTE_HEADER_SIZE: usize = 12;
const METADATA_MAGIC: [u8; 8] = 0x86A8_0294_635D_0E4C_u64.to_le_bytes();
const SIGSTRUCT_OFFSET: usize = 64;

const FORTANIX_SECTION: &str = ".note.x86_64-fortanix-unknown-sgx";

pub fn is_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Whether `path` is a regular file that starts like an ELF file.
pub fn is_at(path: &Path) -> bool {
    search::starts_with(path, MAGIC)
}

/// The SIGSTRUCT that Intel's signer has put into an enclave.
pub fn intel_sigstruct(bytes: &[u8]) -> Result<&[u8; sigstruct::SIZE]> {
    let file = ElfFile64::<Endianness>::parse(bytes).context("this is no whole 64-bit ELF file")?;
    ensure!(
        file.section_by_name(FORTANIX_SECTION).is_none(),
        "an ELF file of Fortanix's target has no MRENCLAVE until `nestedsgx sign` lays it out"
    );
    let section = file.section_by_name(INTEL_SECTION);
    let note = section.context("this ELF file is not an enclave of Intel's SDK")?;
    let metadata = (note.data()?.get(NOTE_HEADER_SIZE..))
        .and_then(|rest| rest.strip_prefix(INTEL_NOTE_NAME))
        .with_context(|| format!("its section {INTEL_SECTION} is damaged"))?;
    if !metadata.starts_with(&METADATA_MAGIC) {
        bail!("this enclave of Intel's SDK is not signed; inspect what `sgx_sign` makes of it");
    }
    (metadata
        .get(SIGSTRUCT_OFFSET..)
        .and_then(<[u8]>::first_chunk))
    .with_context(|| format!("its section {INTEL_SECTION} is cut short"))
}

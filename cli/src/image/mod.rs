//! IGVM images: what a host would measure, and the owner's signature on it.

mod budget;
mod loader;
mod measure;
mod sign;

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use igvm::{IgvmDirectiveHeader, IgvmFile, IgvmInitializationHeader, IgvmPlatformHeader};
use igvm_defs::{IGVM_FIXED_HEADER, IGVM_MAGIC_VALUE, IgvmPageDataType, IgvmPlatformType};
use zerocopy::FromBytes;

pub use loader::VmsaPlace;
pub use sign::{Identity, Signing, parse_id_key, read_id_key};

pub use crate::draft::write_atomically;

/// The largest image that is read.
pub const MAX_SIZE: usize = 256 << 20;

/// Starts the line in which an image records its OVMF.
const OVMF_MARKER: &[u8] = b"NestedSGX-OVMF ";
/// Starts each line in which an image records a library of its compartment.
const COMPONENT_MARKER: &[u8] = b"NestedSGX-component ";
/// More than any image of ours has.
const MAX_COMPONENTS: usize = 16;

/// An IGVM file for SEV-SNP that QEMU's loader accepts.
pub struct Image {
    file: IgvmFile,
    format_version: u32,
    /// Selects the headers that apply to SEV-SNP.
    mask: u32,
    policy: u64,
    measurement: [u8; 48],
}

impl Image {
    /// Whether the bytes start as an IGVM file does.
    pub fn is_igvm(bytes: &[u8]) -> bool {
        bytes.starts_with(&IGVM_MAGIC_VALUE.to_le_bytes())
    }

    /// Reads and measures a file.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = crate::evidence::read(path, MAX_SIZE)?;
        Self::parse(&bytes).with_context(|| format!("{path:?}"))
    }

    /// Reads and measures the contents of a file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(Self::is_igvm(bytes), "not an IGVM image");
        ensure!(
            bytes.len() <= MAX_SIZE,
            "the image is larger than the limit of {MAX_SIZE} bytes"
        );
        let cut_short = || anyhow!("the image is cut short");
        let (header, _) = IGVM_FIXED_HEADER::read_from_prefix(bytes).map_err(|_| cut_short())?;
        let declared = header.total_file_size;
        ensure!(
            declared as usize == bytes.len(),
            "the image has {} bytes, not {declared}",
            bytes.len()
        );
        // The igvm crate adds these two unchecked.
        let start = header.variable_header_offset;
        let end = (start.checked_add(header.variable_header_size)).ok_or_else(cut_short)?;
        let headers = bytes.get(start as usize..end as usize);
        budget::check(headers.ok_or_else(cut_short)?, declared.into())?;
        let file = IgvmFile::new_from_binary(bytes, None).context("the image is damaged")?;

        let mask =
            file.platforms()
                .iter()
                .find_map(|IgvmPlatformHeader::SupportedPlatform(platform)| {
                    (platform.platform_type == IgvmPlatformType::SEV_SNP)
                        .then_some(platform.compatibility_mask)
                });
        let mask = mask.context("the image is not for SEV-SNP")?;
        let mut policy = None;
        for header in file.initializations() {
            if let IgvmInitializationHeader::GuestPolicy {
                policy: value,
                compatibility_mask,
            } = header
                && compatibility_mask & mask != 0
            {
                policy = Some(*value);
            }
        }
        Ok(Self {
            format_version: header.format_version,
            mask,
            policy: policy.context("the image has no guest policy")?,
            measurement: measure::measure(file.directives(), mask)?,
            file,
        })
    }

    /// The launch measurement that reports will show.
    pub fn measurement(&self) -> [u8; 48] {
        self.measurement
    }

    /// The guest policy that it asks for.
    pub fn policy(&self) -> u64 {
        self.policy
    }

    /// OVMF's version and digest, as the measured pages record them.
    pub fn ovmf(&self) -> Option<String> {
        self.recorded(OVMF_MARKER, 1).pop()
    }

    /// The name, version, digest and licence of each library in its compartment.
    pub fn components(&self) -> Vec<String> {
        self.recorded(COMPONENT_MARKER, MAX_COMPONENTS)
    }

    /// Fails unless the image, which is from `path`, has the vTPM.
    pub(crate) fn require_tpm(&self, path: &Path) -> Result<()> {
        ensure!(
            self.components()
                .iter()
                .any(|line| line.starts_with("libtpms ")),
            "{path:?} has no TPM; --tpm needs nestedsgx-tpm.igvm, or a signed copy of it"
        );
        Ok(())
    }

    /// What follows each `marker` in the measured pages, to the end of its line.
    fn recorded(&self, marker: &[u8], most: usize) -> Vec<String> {
        let mut measured = Vec::<u8>::new();
        for directive in self.directives() {
            if let IgvmDirectiveHeader::PageData {
                flags,
                data_type,
                data,
                ..
            } = directive
                && *data_type == IgvmPageDataType::NORMAL
                && !flags.unmeasured()
            {
                measured.extend(data);
            }
        }
        let line = |start: usize| {
            let line = measured[start + marker.len()..].iter().take(1024);
            let line = line.take_while(|&&byte| byte == b' ' || byte.is_ascii_graphic());
            line.map(|&byte| char::from(byte)).collect()
        };
        let starts = (0..measured.len()).filter(|&start| measured[start..].starts_with(marker));
        starts.take(most).map(line).collect()
    }

    fn directives(&self) -> impl Iterator<Item = &IgvmDirectiveHeader> {
        self.file
            .directives()
            .iter()
            .filter(|directive| applies(directive, self.mask))
    }
}

fn applies(directive: &IgvmDirectiveHeader, mask: u32) -> bool {
    directive
        .compatibility_mask()
        .is_none_or(|own| own & mask != 0)
}

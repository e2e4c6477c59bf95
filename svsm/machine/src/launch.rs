//! The pages that the host and the firmware filled at launch. They are private and validated,
//! and nothing writes them afterwards.

use snp::Page;
use snp::cpuid::CpuidTable;
use snp::secrets::Secrets;
use svsm_core::image::{CPUID, MANIFEST, MEMORY_MAP, Manifest, SECRETS};
use zerocopy::FromBytes;

use crate::paging::IMAGE_OFFSET;

fn page<T: FromBytes>(address: u64) -> &'static T {
    const { assert!(size_of::<T>() <= size_of::<Page>()) };
    // SAFETY: the callers name pages of the image, which are mapped read-only for good; any
    // bytes are a `T`.
    unsafe { &*((IMAGE_OFFSET + address) as *const T) }
}

/// The host's memory map. It is not measured.
pub fn memory_map() -> &'static Page {
    page(MEMORY_MAP)
}

/// The secrets page.
pub fn secrets() -> &'static Secrets {
    page(SECRETS)
}

/// The CPUID table. The firmware lets the host hide features, but not invent them.
pub fn cpuid() -> &'static CpuidTable {
    page(CPUID)
}

/// The measured description of OVMF.
pub fn manifest() -> &'static Manifest {
    page(MANIFEST)
}

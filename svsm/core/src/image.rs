//! The measured layout of the image, on which the packer and the monitor agree.
//!
//! | From [`BASE`] | Contents |
//! |---|---|
//! | 0 | The host's memory map, unmeasured |
//! | 4 KiB | The secrets page |
//! | 8 KiB | The CPUID page |
//! | 12 KiB | The [`Manifest`] |
//! | 16 KiB | Code and data |
//! | 2 MiB - 8 KiB | The monitor's first VMSA, for hosts that want it in RAM |
//! | 2 MiB - 4 KiB | The guest's first VMSA |
//! | 2 MiB | A block for each vCPU |

use core::ops::Range;

use snp::vmsa::SevFeatures;
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Where the monitor starts in guest physical memory. OVMF needs the RAM below for itself.
pub const BASE: u64 = 128 << 20;
/// The host's memory map, as IGVM entries.
pub const MEMORY_MAP: u64 = BASE;
/// The secrets page.
pub const SECRETS: u64 = BASE + PAGE_SIZE;
/// The CPUID page.
pub const CPUID: u64 = BASE + 2 * PAGE_SIZE;
/// The [`Manifest`].
pub const MANIFEST: u64 = BASE + 3 * PAGE_SIZE;
/// Room for code and data. The first instruction is at its start.
pub const CODE: Range<u64> = BASE + 4 * PAGE_SIZE..VMSA_IN_RAM;
/// Where the launch VMSA is, unless it is at [`snp::vmsa::LAUNCH_VMSA_ADDRESS`].
pub const VMSA_IN_RAM: u64 = GUEST_VMSA - PAGE_SIZE;
/// The page that becomes the boot vCPU's VMSA for the guest.
pub const GUEST_VMSA: u64 = CPU_BLOCKS - PAGE_SIZE;
/// The first vCPU's block.
pub const CPU_BLOCKS: u64 = BASE + LARGE_PAGE_SIZE;
/// The size of a vCPU's block.
pub const CPU_BLOCK_SIZE: u64 = 48 * PAGE_SIZE;
/// The most vCPUs.
pub const MAX_CPUS: usize = 255;
/// The end of the highest RAM that the monitor can map.
pub const ADDRESS_LIMIT: u64 = 4 << 40;

/// The features of the monitor's own VMSAs.
pub const MONITOR_FEATURES: SevFeatures = SevFeatures::all();

/// A range of whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Span {
    /// Its first address.
    pub start: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Span {
    /// Its addresses.
    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.size
    }
}

/// What the packer found in OVMF, so that the monitor need not parse it.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Manifest {
    /// OVMF's own pages, which end at 4 GiB.
    pub ovmf: Span,
    /// The RAM that OVMF expects to find validated. Unused spans are empty.
    pub validated: [Span; 16],
    /// Where in that RAM OVMF expects the secrets page.
    pub secrets: u64,
    /// Where it expects the CPUID page.
    pub cpuid: u64,
    /// Where it expects its calling area.
    pub calling_area: u64,
    /// Where it expects its memory map.
    pub memory_map: Span,
    /// A line of text with OVMF's version and digest, then zeros.
    pub description: [u8; 256],
}

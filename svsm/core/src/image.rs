//! The layout of the monitor's image in guest physical memory. `svsm-pack` places the pages at
//! these addresses, and the monitor looks for them there. The launch measurement covers the address
//! of each page in the image, so the host cannot move one unnoticed.
//!
//! | From [`BASE`] | Contents |
//! |---|---|
//! | Below 0 | In an image with a [`Program`], the pool for its compartment, and then its contents |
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
/// The page in which the SNP firmware puts the VMPCKs, the keys for messages to the firmware.
pub const SECRETS: u64 = BASE + PAGE_SIZE;
/// The table of CPUID results, which the host supplies and the SNP firmware checks at launch.
pub const CPUID: u64 = BASE + 2 * PAGE_SIZE;
pub const MANIFEST: u64 = BASE + 3 * PAGE_SIZE;
/// Room for code and data. The first instruction is at its start.
pub const CODE: Range<u64> = BASE + 4 * PAGE_SIZE..VMSA_IN_RAM;
/// The address of the VMSA that the VM starts from, in an image for hosts that want that VMSA in
/// RAM. Other images have it at [`snp::vmsa::LAUNCH_VMSA_ADDRESS`].
pub const VMSA_IN_RAM: u64 = GUEST_VMSA - PAGE_SIZE;
/// The page that becomes the boot vCPU's VMSA for the guest.
pub const GUEST_VMSA: u64 = CPU_BLOCKS - PAGE_SIZE;
/// Where the vCPUs' blocks start. Each block holds the monitor's stacks, VMSA and shared pages for
/// one vCPU.
pub const CPU_BLOCKS: u64 = BASE + LARGE_PAGE_SIZE;
pub const CPU_BLOCK_SIZE: u64 = 48 * PAGE_SIZE;
pub const MAX_CPUS: usize = 255;
/// The end of the highest RAM that the monitor can map.
pub const ADDRESS_LIMIT: u64 = 4 << 40;

/// The features of the monitor's own VMSAs.
pub const MONITOR_FEATURES: SevFeatures = SevFeatures::all();

/// A range of whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Span {
    pub start: u64,
    /// The size in bytes.
    pub size: u64,
}

impl Span {
    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.size
    }
}

/// A range that the monitor fills from measured pages.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Segment {
    /// Linear addresses in the compartment, or guest physical ones for OVMF.
    pub place: Span,
    /// The measured pages that hold its first bytes. The rest of the segment is zeros.
    pub contents: Span,
    /// Not zero if the program may write the segment.
    pub write: u32,
    /// Not zero if the program may execute the segment.
    pub execute: u32,
}

/// The program for the monitor's compartment. All its fields are zero in an image that has none.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Program {
    /// How many bytes below [`BASE`] are set aside for the segments' contents, a multiple of 2 MiB.
    pub contents_size: u64,
    /// How many bytes below those are the compartment's pool, a multiple of 2 MiB.
    pub pool_size: u64,
    /// Unused segments are empty.
    pub segments: [Segment; 4],
    /// The kernel's loader that goes with the program, and the block that tells OVMF of it. Both lie
    /// within [`Manifest::validated`].
    pub for_ovmf: [Segment; 2],
    /// The linear address of the first instruction.
    pub entry: u64,
    /// How often the tick may preempt the program before it replies.
    pub ticks: u64,
}

/// What `svsm-pack` found in OVMF's metadata and in the program's ELF headers, so that the monitor
/// need parse neither.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Manifest {
    /// OVMF's own pages, which end at 4 GiB.
    pub ovmf: Span,
    /// How many bytes at their start are its store of variables.
    pub variables: u64,
    /// The RAM that OVMF expects to find validated. Unused spans are empty.
    pub validated: [Span; 16],
    /// Where in that RAM OVMF expects the secrets page.
    pub secrets: u64,
    /// Where OVMF expects the CPUID page.
    pub cpuid: u64,
    /// Where OVMF expects its calling area.
    pub calling_area: u64,
    /// Where OVMF expects its memory map.
    pub memory_map: Span,
    /// A line of text with OVMF's version and digest, then zeros.
    pub description: [u8; 256],
    pub program: Program,
}

//! Which components of the extended state ring 3 may have, and how large their XSAVE area is.

use snp::cpuid::{CpuidTable, LEAF_XSAVE};
use snp::vectors::{XCR0_AVX, XCR0_LEGACY};

/// The most that XCR0 can be in ring 3.
pub(crate) const WITH_AVX: u64 = XCR0_LEGACY | XCR0_AVX;
/// The size of the x87 and SSE state plus the XSAVE header.
pub const LEGACY_SIZE: u32 = 576;
const AVX_SIZE: u32 = 256;
/// The size of the XSAVE area for [`WITH_AVX`].
pub(crate) const SIZE_WITH_AVX: u32 = LEGACY_SIZE + AVX_SIZE;

/// The size of the XSAVE area for `xcr0`, or `None` if ring 3 cannot have those components.
///
/// Anything beyond AVX is refused even where the processor has it. AMD puts AVX-512 and PKRU at
/// other offsets than Intel, whose layout enclaves expect. Protection keys would need CR4.PKE too.
pub fn xsave_size(cpuid: &CpuidTable, xcr0: u64) -> Option<usize> {
    match xcr0 {
        XCR0_LEGACY => Some(LEGACY_SIZE as usize),
        WITH_AVX if has_avx(cpuid) => Some(SIZE_WITH_AVX as usize),
        _ => None,
    }
}

/// Whether the CPUID table puts the AVX state where all processors have it. The host supplies that
/// table. If it could make the area too short, the guest's XSAVE would overrun it.
pub fn has_possible_layout(cpuid: &CpuidTable) -> bool {
    let avx = cpuid.get(LEAF_XSAVE, XCR0_AVX.ilog2());
    !has_avx(cpuid) || (avx.eax, avx.ebx) == (AVX_SIZE, LEGACY_SIZE)
}

fn has_avx(cpuid: &CpuidTable) -> bool {
    u64::from(cpuid.get(LEAF_XSAVE, 0).eax) & WITH_AVX == WITH_AVX
}

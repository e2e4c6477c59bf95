//! Bounds what an image's headers ask for, before the `igvm` crate parses them.
//!
//! That crate copies the data of each header, and any number of headers can name the same data. So
//! a small file could otherwise take all memory.

use anyhow::{Result, bail, ensure};
use igvm_defs::{
    IGVM_VHS_PAGE_DATA, IGVM_VHS_PARAMETER_AREA, IGVM_VHS_SUPPORTED_PLATFORM,
    IGVM_VHS_VARIABLE_HEADER, IGVM_VHS_VP_CONTEXT, IGVM_VHT_RANGE_INIT, IgvmPlatformType,
    IgvmVariableHeaderType as Type,
};
use snp::PAGE_SIZE;
use zerocopy::FromBytes;

/// Enough for 512 MiB of pages. Our own image has under a thousand.
const MAX_HEADERS: usize = 1 << 17;
/// The data that headers may name beyond twice the file's size. Equal pages are stored only once.
const SHARED_BYTES: u64 = 64 << 20;

/// Checks the variable `headers` of a file of `size` bytes. Damage is left to the parser.
pub(super) fn check(mut headers: &[u8], size: u64) -> Result<()> {
    let limit = 2 * size + SHARED_BYTES;
    let (mut count, mut named, mut hyper_v_masks) = (0, 0u64, 0);
    while let Ok((header, body)) = IGVM_VHS_VARIABLE_HEADER::read_from_prefix(headers) {
        let bytes = match header.typ {
            Type::IGVM_VHT_SUPPORTED_PLATFORM => {
                read(body).map(|it: IGVM_VHS_SUPPORTED_PLATFORM| {
                    if it.platform_type == IgvmPlatformType::VSM_ISOLATION {
                        hyper_v_masks |= it.compatibility_mask;
                    }
                    0
                })
            }
            Type::IGVM_VHT_GUEST_POLICY => None,
            other if IGVM_VHT_RANGE_INIT.contains(&other.0) => {
                bail!("the image has an initialization header that QEMU does not load")
            }
            Type::IGVM_VHT_PAGE_DATA => read(body)
                .filter(|it: &IGVM_VHS_PAGE_DATA| it.file_offset != 0)
                .map(|_| PAGE_SIZE),
            Type::IGVM_VHT_PARAMETER_AREA => read(body)
                .filter(|it: &IGVM_VHS_PARAMETER_AREA| it.file_offset != 0)
                .map(|it| it.number_of_bytes),
            // Hyper-V's context is a list of registers, which can be as long as the file.
            Type::IGVM_VHT_VP_CONTEXT => read(body).map(|it: IGVM_VHS_VP_CONTEXT| {
                match it.compatibility_mask & hyper_v_masks {
                    0 => PAGE_SIZE,
                    _ => size,
                }
            }),
            _ => None,
        };
        (count, named) = (count + 1, named.saturating_add(bytes.unwrap_or(0)));
        ensure!(
            count <= MAX_HEADERS,
            "the image has more than the limit of {MAX_HEADERS} directives"
        );
        ensure!(
            named <= limit,
            "the image's directives name more than {limit} bytes, the limit for a file of its size"
        );
        let length = (header.length as usize).next_multiple_of(8);
        headers = body.get(length..).unwrap_or_default();
    }
    Ok(())
}

fn read<T: FromBytes>(body: &[u8]) -> Option<T> {
    T::read_from_prefix(body).ok().map(|(header, _)| header)
}

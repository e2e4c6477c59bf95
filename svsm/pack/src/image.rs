//! Builds the IGVM file. Its directives come in the only order for which all versions of QEMU give
//! the same launch measurement: parameters, then pages, then the VMSA (the boot vCPU's registers).

use anyhow::{Context, Result, ensure};
use igvm::snp_defs::SevVmsa;
use igvm::{
    IgvmDirectiveHeader as Directive, IgvmFile, IgvmInitializationHeader, IgvmPlatformHeader,
    IgvmRevision,
};
use igvm_defs::{
    IGVM_VHS_PARAMETER, IGVM_VHS_PARAMETER_INSERT, IGVM_VHS_SUPPORTED_PLATFORM, IgvmPageDataFlags,
    IgvmPageDataType, IgvmPlatformType, SnpPolicy,
};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, elf};
use snp::PAGE_SIZE;
use snp::vmsa::{Segment, Vmsa};
use svsm_core::image::{CODE, CPUID, MANIFEST, MEMORY_MAP, MONITOR_FEATURES, Manifest, SECRETS};
use zerocopy::{FromZeros, IntoBytes};

use crate::ovmf::Ovmf;
use crate::program::Packed;

/// The compatibility mask that ties each directive to the file's only platform, SEV-SNP.
const SNP: u32 = 1;

fn page(gpa: u64, data_type: IgvmPageDataType, data: Vec<u8>) -> Directive {
    Directive::PageData {
        gpa,
        compatibility_mask: SNP,
        flags: IgvmPageDataFlags::new(),
        data_type,
        data,
    }
}

/// The directives that load `bytes` at `start`. Even a page of zeros is given with its data,
/// because loaders disagree on how to measure a page that has none.
fn pages(start: u64, bytes: &[u8]) -> impl Iterator<Item = Directive> {
    let addresses = (start..).step_by(PAGE_SIZE as usize);
    addresses
        .zip(bytes.chunks(PAGE_SIZE as usize))
        .map(|(gpa, chunk)| {
            let mut data = chunk.to_vec();
            data.resize(PAGE_SIZE as usize, 0);
            page(gpa, IgvmPageDataType::NORMAL, data)
        })
}

/// The ELF file's memory image from the start of [`CODE`], zeroed data included.
fn flatten(file: &[u8]) -> Result<Vec<u8>> {
    let parsed = ElfFile64::<Endianness>::parse(file).context("the monitor is not an ELF file")?;
    let endian = parsed.endian();
    let mut image = Vec::new();
    for segment in parsed
        .elf_program_headers()
        .iter()
        .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
    {
        let (start, size) = (segment.p_paddr(endian), segment.p_memsz(endian));
        ensure!(
            CODE.contains(&start) && size <= CODE.end - start,
            "the monitor does not fit {CODE:#x?}"
        );
        let data = segment
            .data(endian, file)
            .ok()
            .context("the monitor is truncated")?;
        let offset = (start - CODE.start) as usize;
        image.resize(image.len().max(offset + data.len().max(size as usize)), 0);
        image[offset..][..data.len()].copy_from_slice(data);
    }
    Ok(image)
}

/// The boot vCPU's first state: flat 32-bit protected mode with paging off. The monitor cannot use
/// page tables until it has found the position of the C-bit, which marks a mapping as encrypted.
fn launch_vmsa() -> Box<SevVmsa> {
    let mut state =
        Vmsa::reset(0, MONITOR_FEATURES).with_data_segments(Segment::new(0x10, 0xC93, u32::MAX));
    state.cs = Segment::new(0x08, 0xC9B, u32::MAX);
    state.cr0 = 0x31;
    state.rip = CODE.start;
    let mut vmsa = Box::new(SevVmsa::new_zeroed());
    vmsa.as_mut_bytes()[..size_of::<Vmsa>()].copy_from_slice(state.as_bytes());
    vmsa
}

/// Builds the file from the monitor's ELF file and, optionally, OVMF and a compartment's program.
pub fn build(
    monitor: &[u8],
    ovmf: Option<Ovmf>,
    program: Option<Packed>,
    vmsa_address: u64,
) -> Result<Vec<u8>> {
    let Ovmf {
        bytes,
        mut manifest,
        ..
    } = ovmf.unwrap_or(Ovmf {
        bytes: Vec::new(),
        manifest: Manifest::new_zeroed(),
        hob_area: None,
    });
    let mut directives = vec![
        Directive::ParameterArea {
            number_of_bytes: PAGE_SIZE,
            parameter_area_index: 0,
            initial_data: Vec::new(),
        },
        Directive::MemoryMap(IGVM_VHS_PARAMETER {
            parameter_area_index: 0,
            byte_offset: 0,
        }),
        Directive::ParameterInsert(IGVM_VHS_PARAMETER_INSERT {
            gpa: MEMORY_MAP,
            compatibility_mask: SNP,
            parameter_area_index: 0,
        }),
        page(SECRETS, IgvmPageDataType::SECRETS, Vec::new()),
        page(CPUID, IgvmPageDataType::CPUID_DATA, Vec::new()),
    ];
    if let Some(packed) = program {
        let lowest = packed.address() - packed.program.pool_size;
        let is_clear = manifest
            .validated
            .iter()
            .all(|span| span.range().end <= lowest);
        ensure!(is_clear, "the program collides with OVMF's memory");
        directives.extend(pages(packed.address(), &packed.bytes));
        manifest.program = packed.program;
    }
    directives.extend(pages(MANIFEST, manifest.as_bytes()));
    directives.extend(pages(CODE.start, &flatten(monitor)?));
    directives.extend(pages(manifest.ovmf.start, &bytes));
    directives.push(Directive::SnpVpContext {
        gpa: vmsa_address,
        compatibility_mask: SNP,
        vp_index: 0,
        vmsa: launch_vmsa(),
    });

    let platform = IgvmPlatformHeader::SupportedPlatform(IGVM_VHS_SUPPORTED_PLATFORM {
        compatibility_mask: SNP,
        highest_vtl: 0,
        platform_type: IgvmPlatformType::SEV_SNP,
        platform_version: 1,
        shared_gpa_boundary: 0,
    });
    // SMT is allowed. Debugging and migration agents are not.
    let policy = SnpPolicy::new().with_smt(1).into();
    let policy = IgvmInitializationHeader::GuestPolicy {
        policy,
        compatibility_mask: SNP,
    };
    let mut file = Vec::new();
    IgvmFile::new(IgvmRevision::V1, vec![platform], vec![policy], directives)?
        .serialize(&mut file)?;
    Ok(file)
}

//! Prepares what OVMF needs to start: its memory, its CPUID, secrets and memory map pages, the
//! kernel's loader if the image has one, and its first VMSA.

use core::ops::Range;

use snp::cpuid::CpuidTable;
use snp::ghcb::{PageState, StateChange};
use snp::rmp::{Failure, PageSize};
use snp::secrets::Secrets;
use snp::svsm::{CORE_VERSION, Error, PvalidateEntry};
use snp::vmsa::Vmsa;
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use svsm_api::address::Gpa;
use svsm_api::services::GuestMemory;
use svsm_core::Level;
use svsm_core::image::{GUEST_VMSA, Segment};
use svsm_core::plan::Plan;
use svsm_machine::{Cpu, launch};
use zerocopy::IntoBytes;

use crate::hardware::Guest;

/// Leaves the boot vCPU ready to run OVMF from its reset vector. Every step goes through the frame
/// record, as the guest's own calls do.
pub fn prepare(cpu: &mut Cpu, guest: &Guest, plan: &Plan, cpuid: &CpuidTable) -> Result<(), Error> {
    let (manifest, memory) = (launch::manifest(), guest.memory());
    let mut pages = Gpa(manifest.ovmf.start).pages(manifest.ovmf.size);
    let mut variables = pages
        .by_ref()
        .take((manifest.variables / PAGE_SIZE) as usize);
    variables.try_for_each(|page| memory.lend(page))?;
    pages.try_for_each(|page| memory.adopt(page))?;
    for span in manifest.validated {
        validate(cpu, guest, span.range())?;
    }
    validate(cpu, guest, GUEST_VMSA..GUEST_VMSA + PAGE_SIZE)?;

    memory.write_guest(Gpa(manifest.cpuid), cpuid.as_bytes())?;
    memory.write_guest(Gpa(manifest.secrets), guest_secrets(plan).as_bytes())?;
    for (Segment { place, .. }, contents) in launch::ovmf_segments() {
        let mut pages = (Gpa(place.start).pages(place.size)).zip(contents.chunks(PAGE_SIZE as _));
        pages.try_for_each(|(page, bytes)| memory.write_guest(page, bytes))?;
    }
    // OVMF reads the map up to its first empty entry, so the last slot must stay zero.
    let mut address = manifest.memory_map.start;
    for entry in plan.guest_map() {
        memory.write_guest(Gpa(address), entry.as_bytes())?;
        address += size_of_val(&entry) as u64;
        assert!(
            address < manifest.memory_map.range().end,
            "the memory map has more entries than OVMF reads"
        );
    }

    memory.write_guest(
        Gpa(GUEST_VMSA),
        Vmsa::reset(Level::GUEST.vmpl, Level::GUEST.features).as_bytes(),
    )?;
    guest.create_vcpu(cpu.apic_id(), Gpa(GUEST_VMSA), Gpa(manifest.calling_area))
}

/// Makes a range private and validates it for the guest, in 2 MiB pages where possible.
fn validate(cpu: &mut Cpu, guest: &Guest, range: Range<u64>) -> Result<(), Error> {
    let mut address = range.start;
    let pages = core::iter::from_fn(move || {
        let large =
            address.is_multiple_of(LARGE_PAGE_SIZE) && address + LARGE_PAGE_SIZE <= range.end;
        let size = if large {
            PageSize::Large
        } else {
            PageSize::Small
        };
        let page = (address < range.end).then_some((address, size));
        address += size.bytes();
        page
    });
    cpu.ghcb
        .change_states(pages.clone().map(|(address, size)| StateChange {
            address,
            size,
            state: PageState::Private,
        }));

    let pvalidate = |address, size| {
        guest.memory().pvalidate(PvalidateEntry {
            address,
            size,
            validate: true,
            ignore_unchanged: false,
        })
    };
    for (address, size) in pages {
        match pvalidate(address, size) {
            Err(error) if error == Failure::SIZE_MISMATCH.into() => {
                let mut small = (address..address + size.bytes()).step_by(PAGE_SIZE as usize);
                small.try_for_each(|page| pvalidate(page, PageSize::Small))?;
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// The guest's copy of the secrets page, which also tells the guest where to find the SVSM. The
/// VMPCKs of the more privileged VMPLs are erased: with VMPCK0, the guest could ask the SNP
/// firmware for VMPL0's reports and keys.
fn guest_secrets(plan: &Plan) -> Secrets {
    let mut secrets = launch::secrets();
    secrets.vmpck[..usize::from(Level::GUEST.vmpl)].fill([0; 32]);
    secrets.svsm_base = plan.fixed.start;
    secrets.svsm_size = plan.fixed.end - plan.fixed.start;
    secrets.svsm_calling_area = launch::manifest().calling_area;
    secrets.svsm_max_version = CORE_VERSION;
    secrets.svsm_guest_vmpl = Level::GUEST.vmpl;
    secrets
}

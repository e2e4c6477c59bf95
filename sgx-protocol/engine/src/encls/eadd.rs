//! EADD and EEXTEND, which fill an enclave and measure it (SDM 39.1.2).

use core::mem::offset_of;

use nestedsgx_abi::call::{EADD_MEASURE, Eadd, EaddEntry, Eextend};
use nestedsgx_abi::code::Detail;
use sgx_isa::{PageType, TcsFlags};
use svsm_api::address::Gpa;
use svsm_api::pool::PageNumber;
use svsm_api::request::Block;
use zerocopy::IntoBytes;

use crate::arch::page::{PAGE_BYTES, PAGE_SIZE, is_page_aligned, is_zero, start_of};
use crate::arch::secinfo::{Change, Rights, Secinfo};
use crate::arch::structures::Tcs;
use crate::error::{Error, Result, check};
use crate::machine::Machine;
use crate::request::{allocate_for, batch, for_each, read_guest_page};
use crate::state::counters::Counters;
use crate::state::enclave::Enclaves;
use crate::state::epcm::Entry;
use crate::state::measurement::CHUNK_SIZE;
use crate::state::table::Handle;

/// The type and the rights that a SECINFO gives to the pages of EADD.
fn new_page(secinfo: [u64; 8]) -> Result<(PageType, Rights)> {
    let secinfo = Secinfo::parse(secinfo)?;
    check(secinfo.change() == Change::None, Detail::SECINFO_RESERVED)?;
    match secinfo.page_type() {
        Some(PageType::Tcs) => Ok((PageType::Tcs, Rights::NONE)),
        Some(PageType::Reg) => Ok((PageType::Reg, secinfo.rights().check_possible()?)),
        _ => Err(Error::Invalid(Detail::SECINFO_TYPE)),
    }
}

/// Checks a new TCS and clears the fields that the processor owns.
fn prepare_tcs(page: &mut [u8; PAGE_SIZE]) -> Result {
    check(is_zero(&page[size_of::<Tcs>()..]), Detail::TCS_RESERVED)?;
    let given: Tcs = start_of(page);
    let tcs = Tcs {
        state: 0,
        flags: given.flags & !TcsFlags::DBGOPTIN.bits(),
        cssa: 0,
        aep: 0,
        ..given
    };
    page[..size_of::<Tcs>()].copy_from_slice(tcs.as_bytes());
    Ok(())
}

pub fn eadd<M: Machine>(
    machine: &M,
    cpu: &mut M::Cpu,
    enclaves: &Enclaves<M>,
    counters: &Counters,
    request: &mut Eadd,
) -> Result {
    check(request.flags & !EADD_MEASURE == 0, Detail::REQUEST_RESERVED)?;
    check(is_page_aligned(request.linear), Detail::ALIGNMENT)?;
    let (page_type, rights) = new_page(request.secinfo)?;
    let mut enclave = enclaves.lock(machine, cpu, Handle::new(request.enclave))?;
    let mut content = [0; PAGE_SIZE];
    let add = |cpu: &mut M::Cpu, index, item: Block<EaddEntry>| {
        check(item.value.reserved == 0, Detail::REQUEST_RESERVED)?;
        read_guest_page(machine, Gpa(item.value.source), &mut content)?;
        if page_type == PageType::Tcs {
            prepare_tcs(&mut content)?;
        }
        let linear = (request.linear).saturating_add(u64::from(index) * PAGE_BYTES);
        check(enclave.layout.contains(linear), Detail::OUTSIDE_ENCLAVE)?;
        enclave.check_uninitialized()?;
        let page = allocate_for(machine, &item, offset_of!(EaddEntry, page))?;

        // A measurement cannot be undone, so nothing may fail from here on.
        machine.write_page(&page, 0, &content);
        let offset = linear - enclave.layout.base;
        let entry = Entry::new(page_type, rights, linear);
        let measurement = &mut enclave.measurement;
        measurement.eadd(machine, cpu, offset, entry.secinfo().bits());
        if request.flags & EADD_MEASURE != 0 {
            for (offset, chunk) in (offset..).step_by(CHUNK_SIZE).zip(content.as_chunks().0) {
                measurement.eextend(machine, cpu, offset, chunk);
            }
        }
        enclave.adopt(machine, page, entry);
        counters.pages_added.count();
        Ok(())
    };
    for_each(machine, cpu, batch!(request), add)
}

pub fn eextend<M: Machine>(
    machine: &M,
    cpu: &mut M::Cpu,
    enclaves: &Enclaves<M>,
    request: &mut Eextend,
) -> Result {
    let offset = request.offset as usize;
    check(
        offset.is_multiple_of(CHUNK_SIZE) && offset < PAGE_SIZE,
        Detail::ALIGNMENT,
    )?;
    let mut enclave = enclaves.lock(machine, cpu, Handle::new(request.enclave))?;
    let page = enclave.page(PageNumber(request.page))?;
    check(
        matches!(page.entry.page_type, PageType::Reg | PageType::Tcs),
        Detail::PAGE_TYPE,
    )?;
    enclave.check_uninitialized()?;
    let chunk = page.load(machine, offset);
    let offset = page.entry.linear - enclave.layout.base + offset as u64;
    enclave.measurement.eextend(machine, cpu, offset, &chunk);
    Ok(())
}

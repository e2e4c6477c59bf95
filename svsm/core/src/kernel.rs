//! The permissions that lock the guest's kernel, and the faults of vCPUs that run into them.

use core::mem::offset_of;

use snp::ghcb::exit;
use snp::rmp::{NestedFault, PageSize, Permissions};
use snp::svsm::Error;
use snp::vmsa::Vmsa;
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use svsm_api::address::Gpa;
use svsm_api::kernel::{Fault, Kernel, Protection};
use svsm_api::services::NotGuestMemory;

use crate::frames::{Pin, Role};
use crate::hardware::{Gone, Hardware};
use crate::memory::{DATA, Memory, WRITABLE};
use crate::vcpus::Guest;

/// Does `change` to the 2 MiB page at `start` if that fits in `room` and works, and otherwise to the
/// 4 KiB page. Returns the page's size. Changing a part of a 2 MiB entry of the RMP would split that
/// entry, which costs an exit now and TLB misses for good.
fn on_largest_page(
    start: Gpa,
    room: u64,
    change: impl Fn(PageSize) -> Result<(), Error>,
) -> Result<u64, Error> {
    let fits = start.is_aligned(LARGE_PAGE_SIZE) && room >= LARGE_PAGE_SIZE;
    if fits && change(PageSize::Large).is_ok() {
        return Ok(LARGE_PAGE_SIZE);
    }
    change(PageSize::Small).map(|()| PAGE_SIZE)
}

/// Leaves the guest these permissions on one page, if that is ordinary memory.
fn limit_if_ordinary(
    memory: &Memory<impl Hardware>,
    page: Gpa,
    size: PageSize,
    permissions: Permissions,
) -> Result<(), Error> {
    let frames = memory.frames();
    // The guest has no right to run these. If it gets one back, `Memory::grant` sees to that.
    let is_settled = |frame| {
        use Role::*;
        matches!(
            frames.role(frame),
            Absent | Unvalidated | Vmsa | Monitor | Pool | Log | Code | Table
        )
    };
    if page.pages(size.bytes()).all(is_settled) {
        return Ok(());
    }
    // A pin is enough, since the role stays. A claim would fail while an enclave has the page mapped.
    let mut pins = [const { None::<Pin> }; (LARGE_PAGE_SIZE / PAGE_SIZE) as usize];
    for (pin, frame) in pins.iter_mut().zip(page.pages(size.bytes())) {
        let refusal = || match frames.role(frame) {
            Role::Lost => Error::INVALID_ADDRESS,
            _ => Error::BUSY,
        };
        *pin = Some(frames.pin(frame, &WRITABLE).ok_or_else(refusal)?);
    }
    Ok(memory.limit(page, size, permissions)?)
}

/// Limits the largest page at `start`, and returns the address after it, unless memory ends there.
fn sweep(
    memory: &Memory<impl Hardware>,
    start: Gpa,
    permissions: Permissions,
) -> Result<Option<Gpa>, Error> {
    let size = on_largest_page(start, u64::MAX, |size| {
        limit_if_ordinary(memory, start, size, permissions)
    })?;
    Ok(Some(start + size).filter(|&next| next < memory.frames().end()))
}

impl<H: Hardware + Sync> Kernel for Guest<'_, H> {
    fn rehearse(&self, start: Gpa) -> Result<Option<Gpa>, Error> {
        sweep(self.memory(), start, Permissions::all())
    }

    fn protect(&self, start: Gpa, size: u64, protection: Protection) -> Result<u64, Error> {
        let memory = self.memory();
        let (role, permissions) = match protection {
            Protection::Code => (
                Role::Code,
                Permissions::READ | Permissions::SUPERVISOR_EXECUTE,
            ),
            Protection::Table => (Role::Table, Permissions::READ),
        };
        on_largest_page(start, size, |size| {
            // A kernel may map a page twice, or begin its lock anew.
            if size == PageSize::Small && memory.frames().role(start) == role {
                return Ok(());
            }
            let claim = memory.claim(start, size, Role::Guest)?;
            memory.limit(start, size, permissions)?;
            claim.settle(role);
            Ok(())
        })
    }

    fn forbid_execution(&self, start: Gpa) -> Result<Option<Gpa>, Error> {
        let memory = self.memory();
        memory.grant_only_data();
        let next = sweep(memory, start, DATA)?;
        if next.is_none() {
            memory.hardware.flush_all_tlbs();
        }
        Ok(next)
    }

    fn read_protected(&self, address: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.memory()
            .read_if(&[Role::Code, Role::Table], address, into)
    }

    fn write_code(&self, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.memory().write_if(&[Role::Code], address, from)
    }

    fn vcpu_count(&self) -> usize {
        self.vcpus.len()
    }

    /// The processor writes the reason for each exit into the VMSA, where the host cannot change it.
    fn violation(&self, vcpu: usize) -> Option<Fault> {
        let (memory, address) = (self.memory(), self.vmsa_unless_busy(vcpu)?);
        let _pin = memory.frames().pin(address, &[Role::Vmsa])?;
        // Most looks end here, without a copy of the whole VMSA. The vCPU may run on meanwhile, so the
        // copy's exit code is checked again.
        let exit_code = memory
            .hardware
            .load(address + offset_of!(Vmsa, exit_code) as u64);
        if exit_code != Ok::<_, Gone>(exit::NESTED_PAGE_FAULT) {
            return None;
        }
        let vmsa: Vmsa = memory.hardware.load(address).ok()?;
        let cause = NestedFault::from_bits_retain(vmsa.exit_info1);
        let fault = Fault {
            address: Gpa(vmsa.exit_info2),
            rip: vmsa.rip,
            ring: vmsa.cpl,
            is_fetch: cause.contains(NestedFault::FETCH),
        };
        // A sound kernel can read or write a page that another vCPU is just validating, and that fault
        // ends by itself. So only fetches count, and writes to pages that are protected for good.
        let is_lasting = fault.is_fetch
            || cause.contains(NestedFault::WRITE)
                && [Role::Code, Role::Table, Role::Log]
                    .contains(&memory.frames().role(fault.address));
        let is_violation =
            vmsa.exit_code == exit::NESTED_PAGE_FAULT && cause.contains(NestedFault::VMPL);
        (is_violation && is_lasting).then_some(fault)
    }
}

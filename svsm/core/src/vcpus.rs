//! The guest's vCPUs: each one's VMSA and calling area, and the call that it is making.

use alloc::vec::Vec;
use core::mem::offset_of;

use snp::ghcb::exit;
use snp::rmp::{Adjustment, PageSize, Permissions};
use snp::svsm::Error;
use snp::vectors::VectorState;
use snp::vmsa::{EFER_SVME, Vmsa};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use spin::mutex::SpinMutex;
use zerocopy::{FromBytes, IntoBytes};

use crate::frames::{Claim, Pin, Role};
use crate::memory::{GuestMemory, refusal};
use crate::{GUEST_FEATURES, GUEST_VMPL, Gone, Hardware};

#[derive(Clone, Copy)]
struct Registration {
    vmsa: u64,
    calling_area: u64,
}

/// Aligned so that two vCPUs never share a cache line.
#[repr(align(64))]
struct Vcpu {
    apic_id: u32,
    registration: SpinMutex<Option<Registration>>,
}

/// The guest, as the monitor knows it.
pub struct Guest<'a, H> {
    /// Its memory.
    pub memory: GuestMemory<'a, H>,
    vcpus: Vec<Vcpu>,
}

impl<'a, H: Hardware> Guest<'a, H> {
    /// A guest with no VMSA yet. A vCPU's index is its place in `apic_ids`.
    pub fn new(memory: GuestMemory<'a, H>, apic_ids: &[u32]) -> Self {
        let vcpu = |&apic_id| Vcpu {
            apic_id,
            registration: SpinMutex::new(None),
        };
        Self {
            memory,
            vcpus: apic_ids.iter().map(vcpu).collect(),
        }
    }

    /// The VMSA that a vCPU is to run.
    pub fn vmsa(&self, cpu: usize) -> Option<u64> {
        self.vcpus[cpu]
            .registration
            .lock()
            .map(|registered| registered.vmsa)
    }

    fn claim_page(&self, address: u64, from: Role) -> Result<Claim<'a>, Error> {
        if !address.is_multiple_of(PAGE_SIZE) {
            return Err(Error::INVALID_PARAMETER);
        }
        self.memory
            .frames
            .claim(address, PAGE_SIZE, from)
            .map_err(|found| refusal(found, from))
    }

    /// Gives a vCPU a calling area, and with it the VMSA that `vmsa` prepares or keeps.
    /// Nothing changes if that fails.
    fn register(
        &self,
        vcpu: &Vcpu,
        calling_area: u64,
        vmsa: impl FnOnce(Option<u64>) -> Result<u64, Error>,
    ) -> Result<(), Error> {
        let mut registration = vcpu.registration.lock();
        let old_area = registration.map(|old| old.calling_area);
        let claim = match old_area {
            Some(same) if same == calling_area => None,
            _ => Some(self.claim_page(calling_area, Role::Guest)?),
        };
        self.memory.hardware.write(calling_area, &[0])?;
        let vmsa = vmsa(registration.map(|old| old.vmsa))?;
        if let Some(claim) = claim {
            claim.settle(Role::CallingArea);
            old_area.inspect(|&old| self.memory.frames.release_calling_area(old));
        }
        *registration = Some(Registration { vmsa, calling_area });
        Ok(())
    }

    /// REMAP_CA.
    pub fn remap_calling_area(&self, cpu: usize, address: u64) -> Result<(), Error> {
        self.register(&self.vcpus[cpu], address, |vmsa| {
            vmsa.ok_or(Error::INVALID_REQUEST)
        })
    }

    /// CREATE_VCPU. A VMSA that this replaces stays one until it is deleted.
    pub fn create_vcpu(&self, apic_id: u32, vmsa: u64, calling_area: u64) -> Result<(), Error> {
        let vcpu = self
            .vcpus
            .iter()
            .find(|vcpu| vcpu.apic_id == apic_id)
            .ok_or(Error::INVALID_PARAMETER)?;
        // An erratum keeps a VMSA from starting a 2 MiB page.
        if vmsa == calling_area || vmsa.is_multiple_of(LARGE_PAGE_SIZE) {
            return Err(Error::INVALID_PARAMETER);
        }
        self.register(vcpu, calling_area, |_| {
            let claim = self.claim_page(vmsa, Role::Guest)?;
            let outcome = self.make_vmsa(vmsa);
            match outcome {
                Ok(()) => claim.settle(Role::Vmsa),
                Err(_) => self.give_back(claim, vmsa),
            }
            outcome.map(|()| vmsa)
        })
    }

    fn make_vmsa(&self, address: u64) -> Result<(), Error> {
        // The checks mean something only once no TLB lets the guest change the page.
        self.memory.revoke(address, PageSize::Small)?;
        self.memory.hardware.flush_all_tlbs();
        let vmsa: Vmsa = read(&self.memory.hardware, address)?;
        if vmsa.vmpl != GUEST_VMPL
            || vmsa.efer & EFER_SVME == 0
            || vmsa.sev_features != GUEST_FEATURES.bits()
        {
            return Err(Error::INVALID_PARAMETER);
        }
        // All levels share one ASID. With forged values here, the processor might let the guest
        // keep VMPL0's TLB entries (APM volume 2, 15.36.15).
        (self.memory.hardware).write(address | TLB_ID, [0u64; 2].as_bytes())?;
        // Linux reads the page again after this call.
        let runnable = Adjustment {
            vmpl: GUEST_VMPL,
            permissions: Permissions::READ,
            vmsa: true,
        };
        Ok(self
            .memory
            .hardware
            .rmpadjust(address, PageSize::Small, runnable)?)
    }

    fn give_back(&self, claim: Claim, address: u64) {
        let granted = self
            .memory
            .grant(address, PageSize::Small, Permissions::all());
        claim.settle(if granted.is_ok() {
            Role::Guest
        } else {
            Role::Lost
        });
    }

    /// DELETE_VCPU. It fails for a VMSA that is making a call.
    pub fn delete_vcpu(&self, vmsa: u64) -> Result<(), Error> {
        let claim = self.claim_page(vmsa, Role::Vmsa)?;
        // The host need not have stopped this VMSA yet. A write to it waits until it has, and it
        // cannot run again without SVME (COCONUT-SVSM, kernel/src/protocols/core.rs).
        let efer: u64 = read(&self.memory.hardware, vmsa | EFER)?;
        (self.memory.hardware).write(vmsa | EFER, (efer & !EFER_SVME).as_bytes())?;
        // One RMPADJUST both ends the page's life as a VMSA and makes it writable.
        self.memory
            .grant(vmsa, PageSize::Small, Permissions::all())?;
        for vcpu in &self.vcpus {
            if let Some(old) = vcpu
                .registration
                .lock()
                .take_if(|registered| registered.vmsa == vmsa)
            {
                self.memory.frames.release_calling_area(old.calling_area);
            }
        }
        claim.settle(Role::Guest);
        Ok(())
    }

    /// Takes the call that a vCPU is making. The host can run the monitor at any time, so
    /// often there is none.
    #[inline(always)]
    pub fn take_call(&self, cpu: usize) -> Option<Call<'_, H>> {
        let registration = self.vcpus[cpu].registration.lock();
        let Registration { vmsa, calling_area } = (*registration)?;
        let pin = self.memory.frames.pin(vmsa, &[Role::Vmsa])?;
        let hardware = &self.memory.hardware;
        let call = Call {
            hardware,
            vmsa,
            efer: read(hardware, vmsa | EFER).ok()?,
            _pin: pin,
        };
        call.set(EFER, call.efer & !EFER_SVME);

        // The lock keeps the calling area in its role.
        let pending = read::<u64>(hardware, vmsa | EXIT_CODE).ok()? == exit::VMGEXIT
            && read::<u8>(hardware, calling_area).ok()? != 0;
        (pending && hardware.write(calling_area, &[0]).is_ok()).then_some(call)
    }
}

#[inline(always)]
fn read<T: FromBytes + IntoBytes>(hardware: &impl Hardware, address: u64) -> Result<T, Gone> {
    let mut value = T::new_zeroed();
    hardware.read(address, value.as_mut_bytes())?;
    Ok(value)
}

const EFER: u64 = offset_of!(Vmsa, efer) as u64;
const EXIT_CODE: u64 = offset_of!(Vmsa, exit_code) as u64;
const TLB_ID: u64 = offset_of!(Vmsa, tlb_id) as u64;
const VECTORS: u64 = offset_of!(Vmsa, vectors) as u64;

/// The registers that carry a call's arguments and results, by their place in a VMSA.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the variants are registers")]
pub enum Register {
    Rax = offset_of!(Vmsa, rax) as isize,
    Rcx = offset_of!(Vmsa, rcx) as isize,
    Rdx = offset_of!(Vmsa, rdx) as isize,
    R8 = offset_of!(Vmsa, r8) as isize,
    Xcr0 = offset_of!(Vmsa, xcr0) as isize,
}

/// A call in progress. Until it is dropped, the caller's VMSA can neither run nor be deleted.
///
/// If the host takes that page away, the caller never runs again. So a failed read gives
/// zeros and a failed write is ignored.
pub struct Call<'a, H: Hardware> {
    hardware: &'a H,
    vmsa: u64,
    efer: u64,
    _pin: Pin<'a>,
}

impl<H: Hardware> Call<'_, H> {
    #[inline(always)]
    fn get(&self, offset: u64) -> u64 {
        read(self.hardware, self.vmsa | offset).unwrap_or(0)
    }

    #[inline(always)]
    fn set(&self, offset: u64, value: u64) {
        _ = self.hardware.write(self.vmsa | offset, value.as_bytes());
    }

    /// Reads one of the caller's registers.
    #[inline(always)]
    pub fn register(&self, register: Register) -> u64 {
        self.get(register as u64)
    }

    /// Writes one of the caller's registers.
    pub fn set_register(&self, register: Register, value: u64) {
        self.set(register as u64, value);
    }

    /// The physical address of the caller's [`VectorState`], which may be read and written for as
    /// long as the call lasts.
    pub fn vectors(&self) -> u64 {
        self.vmsa | VECTORS
    }

    /// Writes the caller's vector registers.
    pub fn set_vectors(&self, state: &VectorState) {
        _ = self.hardware.write(self.vectors(), state.as_bytes());
    }

    /// Gives the caller its result, and lets it run again.
    #[inline(always)]
    pub fn finish(self, result: Result<(), Error>) {
        self.set_register(
            Register::Rax,
            result.err().map_or(0, |error| error.0.into()),
        );
    }
}

impl<H: Hardware> Drop for Call<'_, H> {
    #[inline(always)]
    fn drop(&mut self) {
        self.set(EFER, self.efer);
    }
}

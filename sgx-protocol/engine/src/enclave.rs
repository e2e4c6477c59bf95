//! What the engine keeps for an enclave, and the checks that a SECS must pass.

use core::mem::offset_of;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Acquire;

use nestedsgx_abi::code::Detail;
use sgx_isa::{AttributesFlags, Miscselect};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::arch::{ExInfo, GprSgx, LOWER_HALF_END, PAGE_BYTES, PAGE_SIZE, Secs, is_zero};
use crate::cpuid;
use crate::engine::{Engine, MAX_SPACES};
use crate::epcm::Entry;
use crate::error::{Error, Result, check};
use crate::measurement::Measurement;
use crate::platform::{EpcPage, Platform};
use crate::table::{Handle, Slot, SlotSet};

/// The facts that ECREATE fixes. Each address space has a copy.
#[derive(Clone, Copy)]
pub struct Layout {
    pub base: u64,
    pub size: u64,
    pub ssa_frame_bytes: u64,
    pub xfrm: u64,
    /// At most a page, and clear of the rest of an SSA frame.
    pub xsave_size: usize,
    pub exinfo: bool,
}

impl Layout {
    /// ECREATE's checks, in Intel's order. `secs` is the start of `page`.
    pub fn of(platform: &impl Platform, secs: &Secs, page: &[u8; PAGE_SIZE]) -> Result<Self> {
        const X87_AND_SSE: u64 = 0x3;

        check(secs.xfrm & X87_AND_SSE == X87_AND_SSE, Detail::SECS_XFRM)?;
        let xsave_size = platform
            .xsave_size(secs.xfrm)
            .ok_or(Error::Invalid(Detail::SECS_XFRM))?;
        check(
            secs.miscselect & !cpuid::MISCSELECT == 0,
            Detail::SECS_MISCSELECT,
        )?;
        let exinfo = secs.miscselect & Miscselect::EXINFO.bits() != 0;
        let misc_size = if exinfo { size_of::<ExInfo>() } else { 0 };
        let ssa_frame_bytes = u64::from(secs.ssaframesize) * PAGE_BYTES;
        let ssa_needs = xsave_size + misc_size + size_of::<GprSgx>();
        check(
            ssa_frame_bytes >= ssa_needs as u64,
            Detail::SECS_SSAFRAMESIZE,
        )?;
        check(secs.has(AttributesFlags::MODE64BIT), Detail::SECS_MODE64BIT)?;
        check(secs.baseaddr < LOWER_HALF_END, Detail::SECS_BASEADDR)?;
        let sizes = 2 * PAGE_BYTES..1 << cpuid::SIZE_LIMIT_LOG2;
        check(
            sizes.contains(&secs.size) && secs.size.is_power_of_two(),
            Detail::SECS_SIZE,
        )?;
        // With this, the whole range is in the lower half.
        check(
            secs.baseaddr.is_multiple_of(secs.size),
            Detail::SECS_ALIGNMENT,
        )?;
        check(
            secs.attributes & !cpuid::ATTRIBUTES == 0,
            Detail::SECS_ATTRIBUTES,
        )?;
        let tail = &page[offset_of!(Secs, reserved4)..];
        let reserved = [&secs.reserved1[..], &secs.reserved2, &secs.reserved3, tail];
        check(reserved.into_iter().all(is_zero), Detail::SECS_RESERVED)?;
        let configured = !is_zero(&secs.configid) || secs.configsvn != 0;
        check(
            !configured || secs.has(AttributesFlags::KSS),
            Detail::SECS_CONFIG,
        )?;

        Ok(Self {
            base: secs.baseaddr,
            size: secs.size,
            ssa_frame_bytes,
            xfrm: secs.xfrm,
            xsave_size,
            exinfo,
        })
    }

    pub fn contains(&self, linear: u64) -> bool {
        linear.wrapping_sub(self.base) < self.size
    }
}

/// The part of an enclave that its lock guards. Its identity is in its SECS page.
pub struct Enclave {
    pub layout: Layout,
    pub secs: EpcPage,
    pub measurement: Measurement,
    /// How many pages it has in the EPC besides the SECS.
    pub children: u32,
}

/// A slot of the table of enclaves.
#[derive(Default)]
pub struct EnclaveCell {
    pub enclave: SpinMutex<Option<Enclave>>,
    /// Set under the lock, after the last change to the SECS page.
    pub initialized: AtomicBool,
    /// Its address spaces. The set grows only under the lock.
    pub spaces: SlotSet<{ MAX_SPACES as usize / 64 }>,
}

impl EnclaveCell {
    pub fn check_initialized(&self) -> Result {
        check(self.initialized.load(Acquire), Detail::NOT_INITIALIZED)
    }

    pub fn check_uninitialized(&self) -> Result {
        check(!self.initialized.load(Acquire), Detail::INITIALIZED)
    }
}

/// An enclave's slot, with its lock held.
pub struct Locked<'a> {
    slot: &'a Slot<EnclaveCell>,
    guard: SpinMutexGuard<'a, Option<Enclave>>,
}

impl Locked<'_> {
    /// The enclave, unless it has ended.
    pub fn get(&mut self) -> Result<(&mut Enclave, &EnclaveCell)> {
        Ok((
            self.guard.as_mut().ok_or(Error::BadHandle)?,
            &self.slot.value,
        ))
    }

    pub fn end(&mut self) {
        *self.guard = None;
        self.slot.release();
    }
}

impl<P: Platform> Engine<P> {
    pub(crate) fn lock_enclave(&self, cpu: &mut P::Cpu, handle: Handle) -> Result<Locked<'_>> {
        let slot = self.enclaves.get(handle)?;
        let guard = self.lock(cpu, &slot.value.enclave)?;
        slot.check(handle)?;
        Ok(Locked { slot, guard })
    }

    /// The EPCM entry of a page that the guest says is this enclave's.
    pub(crate) fn owned(&self, enclave: Handle, page: EpcPage) -> Result<Entry> {
        self.epcm
            .get(enclave, page)
            .ok_or(Error::Invalid(Detail::PAGE_OWNER))
    }

    /// Gives a newly allocated page, with its content in place, to the enclave.
    pub(crate) fn adopt(&self, enclave: &mut Enclave, handle: Handle, page: EpcPage, entry: Entry) {
        self.epcm.set(handle, page, entry);
        enclave.children += 1;
    }

    /// Wipes and frees a page other than the SECS, which nothing can reach any more.
    pub(crate) fn disown(&self, enclave: &mut Enclave, page: EpcPage) {
        self.epcm.clear(page);
        self.platform.free_epc(page);
        enclave.children -= 1;
    }
}

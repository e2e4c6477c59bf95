use std::collections::HashMap;
use std::mem::offset_of;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use snp::ghcb::exit;
use snp::rmp::{Adjustment, Failure, PageSize, Permissions};
use snp::svsm::{Error, PvalidateEntry};
use snp::vmsa::{EFER_SVME, Vmsa};
use svsm_api::address::Gpa;
use svsm_api::protocol::{Call, Protocol};
use svsm_api::services::{GuestMemory, NotGuestMemory};
use svsm_core::Level;
use svsm_core::frames::{FramesBuilder, Role};
use svsm_core::hardware::{Gone, Hardware, RmpError};
use svsm_core::memory::Memory;
use svsm_core::protocol::Dispatcher;
use svsm_core::vcpus::Guest;
use zerocopy::{FromBytes, IntoBytes};

pub const RAM_END: u64 = 0x400_0000;
pub const MONITOR: u64 = 0x20_0000;
pub const POOL: u64 = 0x40_0000;
pub const FREE: u64 = 0x60_0000;
/// A page that is not RAM.
pub const HOLE: u64 = 0xA_0000;
pub const VMSA: u64 = 0x1000;
pub const CALLING_AREA: u64 = 0x2000;
pub const APIC_IDS: [u32; 2] = [0, 8];

#[derive(Clone)]
pub struct Page {
    pub validated: bool,
    pub vmsa: bool,
    pub running: bool,
    pub permissions: [Permissions; 4],
    /// A TLB of the guest still allows writes.
    pub stale_writer: bool,
    /// The host takes the page away for the next write alone.
    pub misses_a_write: bool,
    pub bytes: Vec<u8>,
}

impl Default for Page {
    fn default() -> Self {
        let permissions = [Permissions::empty(); 4];
        // Whatever the host put there.
        Self {
            validated: false,
            vmsa: false,
            running: false,
            permissions,
            stale_writer: false,
            misses_a_write: false,
            bytes: vec![0xEE; 4096],
        }
    }
}

#[derive(Default)]
pub struct Model {
    pub pages: Mutex<HashMap<u64, Page>>,
    pub only_small_pages: Mutex<bool>,
}

impl Model {
    pub fn with<T>(&self, address: u64, action: impl FnOnce(&mut Page) -> T) -> T {
        action(
            self.pages
                .lock()
                .unwrap()
                .entry(address & !0xFFF)
                .or_default(),
        )
    }

    pub fn page(&self, address: u64) -> Page {
        self.with(address, |page| page.clone())
    }

    fn each<T>(
        &self,
        address: u64,
        size: PageSize,
        action: impl Fn(&mut Page) -> Result<T, RmpError>,
    ) -> Result<T, RmpError> {
        assert!(
            !(MONITOR..FREE).contains(&address) && address < RAM_END,
            "{address:#x} is not the guest's"
        );
        if size == PageSize::Large && *self.only_small_pages.lock().unwrap() {
            return Err(RmpError::Refused(Failure::SIZE_MISMATCH));
        }
        let pages = (address..address + size.bytes()).step_by(4096);
        pages
            .map(|page| self.with(page, &action))
            .reduce(Result::and)
            .unwrap()
    }

    fn bytes(
        &self,
        address: u64,
        length: usize,
        action: impl FnOnce(&mut [u8]),
    ) -> Result<(), Gone> {
        self.each(address, PageSize::Small, |_| Ok(())).unwrap();
        self.with(address, |page| {
            page.validated
                .then(|| action(&mut page.bytes[address as usize % 4096..][..length]))
                .ok_or(Gone)
        })
    }
}

impl Hardware for &Model {
    fn pvalidate(
        &self,
        Gpa(address): Gpa,
        size: PageSize,
        validate: bool,
    ) -> Result<bool, RmpError> {
        self.each(address, size, |page| {
            Ok(std::mem::replace(&mut page.validated, validate) != validate)
        })
    }

    fn rmpadjust(&self, Gpa(address): Gpa, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
        self.each(address, size, |page| {
            if !page.validated {
                return Err(RmpError::Gone);
            }
            assert!(!page.running, "RMPADJUST meets a VMSA that is running");
            assert!(
                to.permissions.is_empty() || page.bytes != [0xEE; 4096],
                "the guest got a page that was not zeroed"
            );
            page.stale_writer |=
                page.permissions[usize::from(to.vmpl)].contains(Permissions::WRITE);
            (page.permissions[usize::from(to.vmpl)], page.vmsa) = (to.permissions, to.vmsa);
            let writable = page.stale_writer
                || page
                    .permissions
                    .iter()
                    .any(|level| level.contains(Permissions::WRITE));
            assert!(!(page.vmsa && writable), "the guest can write a VMSA");
            Ok(())
        })
    }

    fn flush_all_tlbs(&self) {
        self.pages
            .lock()
            .unwrap()
            .values_mut()
            .for_each(|page| page.stale_writer = false);
    }

    fn read(&self, Gpa(address): Gpa, into: &mut [u8]) -> Result<(), Gone> {
        self.bytes(address, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn write(&self, Gpa(address): Gpa, from: &[u8]) -> Result<(), Gone> {
        if self.with(address, |page| std::mem::take(&mut page.misses_a_write)) {
            return Err(Gone);
        }
        self.bytes(address, from.len(), |bytes| bytes.copy_from_slice(from))?;
        // A write waits for a running VMSA to exit. The host runs it again at once, if it can.
        self.with(address, |page| {
            page.running &= Vmsa::read_from_prefix(&page.bytes).unwrap().0.efer & EFER_SVME != 0;
        });
        Ok(())
    }

    fn zero(&self, Gpa(address): Gpa, size: PageSize) -> Result<(), Gone> {
        (address..address + size.bytes())
            .step_by(4096)
            .try_for_each(|page| self.write(Gpa(page), &[0; 4096]))
    }
}

/// The RMP, and room for the frame record.
pub struct Machine(Model, Vec<AtomicU32>);

impl Default for Machine {
    fn default() -> Self {
        let records = (0..RAM_END / 4096).map(|_| AtomicU32::new(0));
        Self(Model::default(), records.collect())
    }
}

/// A further protocol, with versions 2 and 3. It answers with its call's number, and moves RCX to R9.
pub struct Echo;

impl Protocol<()> for Echo {
    fn number(&self) -> u32 {
        0x77
    }

    fn versions(&self) -> RangeInclusive<u32> {
        2..=3
    }

    fn call(&self, (): &mut (), call: &mut Call) -> Result<(), Error> {
        call.r9 = std::mem::take(&mut call.rcx);
        Err(Error(call.number))
    }
}

/// A guest whose first vCPU runs.
pub struct Vm<'a> {
    pub model: &'a Model,
    pub guest: Guest<'a, &'a Model>,
}

impl<'a> Vm<'a> {
    pub fn new() -> Self {
        Self::on(Box::leak(Box::default()))
    }

    /// Starts afresh on a machine that an earlier guest may have used.
    pub fn on(Machine(model, records): &'a mut Machine) -> Self {
        model.pages.lock().unwrap().clear();
        let frames = FramesBuilder::new(records)
            .assign(0..RAM_END, Role::Unvalidated)
            .assign(HOLE..HOLE + 4096, Role::Absent)
            .assign(MONITOR..POOL, Role::Monitor)
            .assign(POOL..FREE, Role::Pool)
            .finish();
        let vm = Self {
            model,
            guest: Guest::new(Memory::new(model, frames), &APIC_IDS),
        };
        vm.prepare_vcpu(VMSA, CALLING_AREA, |_| {});
        vm.create_vcpu(0, VMSA, CALLING_AREA).unwrap();
        vm
    }

    pub fn role(&self, address: u64) -> Role {
        self.guest.memory().frames().role(Gpa(address))
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.guest.memory().read_guest(Gpa(address), into)
    }

    pub fn write(&self, address: u64, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.guest.memory().write_guest(Gpa(address), from)
    }

    pub fn create_vcpu(&self, apic_id: u32, vmsa: u64, calling_area: u64) -> Result<(), Error> {
        (self.guest).create_vcpu(apic_id, Gpa(vmsa), Gpa(calling_area))
    }

    pub fn pvalidate(&self, address: u64, size: PageSize, validate: bool) -> Result<(), Error> {
        self.guest.memory().pvalidate(PvalidateEntry {
            address,
            size,
            validate,
            ignore_unchanged: false,
        })
    }

    pub fn validate(&self, address: u64) -> Result<(), Error> {
        self.pvalidate(address, PageSize::Small, true)
    }

    pub fn invalidate(&self, address: u64) -> Result<(), Error> {
        self.pvalidate(address, PageSize::Small, false)
    }

    pub fn prepare_vcpu(&self, vmsa: u64, calling_area: u64, change: impl FnOnce(&mut Vmsa)) {
        let mut state = Vmsa::reset(Level::GUEST.vmpl, Level::GUEST.features);
        change(&mut state);
        _ = [vmsa, calling_area].map(|page| self.validate(page));
        self.write(vmsa, state.as_bytes()).unwrap();
    }

    pub fn vmsa(&self) -> Vmsa {
        Vmsa::read_from_prefix(&self.model.page(VMSA).bytes)
            .unwrap()
            .0
    }

    pub fn set_register(&self, offset: usize, value: u64) {
        self.model
            .write(Gpa(VMSA + offset as u64), value.as_bytes())
            .unwrap();
    }

    pub fn exit_to_host(&self) {
        self.set_register(offset_of!(Vmsa, exit_code), exit::VMGEXIT);
    }

    /// Leaves the first vCPU as a guest does that calls the monitor.
    pub fn post_call(&self) {
        self.exit_to_host();
        self.model.write(Gpa(CALLING_AREA), &[1]).unwrap();
    }

    /// Serves the call that the first vCPU has posted, if any, and returns its result.
    pub fn serve(&self, protocols: &[&dyn Protocol<()>]) -> Option<Result<(), Error>> {
        let caller = self.guest.take_call(0)?;
        let (protocol, mut call) = caller.call()?;
        let guest = &self.guest;
        let result = Dispatcher { guest, protocols }.serve(&mut (), 0, protocol, &mut call);
        caller.finish(&call, result);
        Some(result)
    }

    /// Makes a call, and returns its result and RCX.
    pub fn call(&self, rax: impl Into<u64>, rcx: u64) -> (Error, u64) {
        self.set_register(offset_of!(Vmsa, rax), rax.into());
        self.set_register(offset_of!(Vmsa, rcx), rcx);
        self.post_call();
        assert!(self.serve(&[&Echo]).is_some());
        (Error(self.vmsa().rax as u32), self.vmsa().rcx)
    }
}

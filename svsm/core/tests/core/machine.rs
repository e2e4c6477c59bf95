use std::collections::HashMap;
use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use snp::ghcb::exit;
use snp::rmp::{Adjustment, Failure, PageSize, Permissions};
use snp::svsm::{Error, PvalidateEntry};
use snp::vmsa::{EFER_SVME, Vmsa};
use svsm_core::frames::{Frames, Role};
use svsm_core::memory::GuestMemory;
use svsm_core::vcpus::{Guest, Register};
use svsm_core::{GUEST_FEATURES, GUEST_VMPL, Gone, Hardware, RmpError};
use zerocopy::{FromBytes, IntoBytes};

pub const RAM_END: u64 = 0x400_0000;
pub const MONITOR: u64 = 0x20_0000;
pub const EPC: u64 = 0x40_0000;
pub const FREE: u64 = 0x60_0000;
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
            bytes: vec![0xEE; 4096],
        }
    }
}

#[derive(Default)]
pub struct Model {
    pages: Mutex<HashMap<u64, Page>>,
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

impl Hardware for &'static Model {
    fn pvalidate(&self, address: u64, size: PageSize, validate: bool) -> Result<bool, RmpError> {
        self.each(address, size, |page| {
            Ok(std::mem::replace(&mut page.validated, validate) != validate)
        })
    }

    fn rmpadjust(&self, address: u64, size: PageSize, to: Adjustment) -> Result<(), RmpError> {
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

    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Gone> {
        self.bytes(address, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn write(&self, address: u64, from: &[u8]) -> Result<(), Gone> {
        self.bytes(address, from.len(), |bytes| bytes.copy_from_slice(from))?;
        // A write waits for a running VMSA to exit. The host runs it again at once, if it can.
        self.with(address, |page| {
            page.running &= Vmsa::read_from_prefix(&page.bytes).unwrap().0.efer & EFER_SVME != 0;
        });
        Ok(())
    }

    fn zero(&self, address: u64, size: PageSize) -> Result<(), Gone> {
        (address..address + size.bytes())
            .step_by(4096)
            .try_for_each(|page| self.write(page, &[0; 4096]))
    }
}

/// The RMP and the frame record.
#[derive(Clone, Copy)]
pub struct Memory(&'static Model, Frames<'static>);

impl Memory {
    pub fn leak() -> Self {
        let records = Vec::from_iter((0..RAM_END / 4096).map(|_| AtomicU32::new(0)));
        Self(Box::leak(Box::default()), Frames::new(records.leak()))
    }
}

/// A guest whose first vCPU runs.
pub struct Vm {
    pub model: &'static Model,
    pub guest: Guest<'static, &'static Model>,
}

impl Vm {
    pub fn new() -> Self {
        Self::on(Memory::leak())
    }

    /// Starts afresh in memory that an earlier guest may have used.
    pub fn on(Memory(model, frames): Memory) -> Self {
        model.pages.lock().unwrap().clear();
        frames.assign(0..RAM_END, Role::Unvalidated);
        frames.assign(MONITOR..EPC, Role::Monitor);
        frames.assign(EPC..FREE, Role::Epc);
        let vm = Self {
            model,
            guest: Guest::new(GuestMemory::new(model, frames), &APIC_IDS),
        };
        vm.prepare_vcpu(VMSA, CALLING_AREA, |_| {});
        vm.guest.create_vcpu(0, VMSA, CALLING_AREA).unwrap();
        vm
    }

    pub fn role(&self, address: u64) -> Role {
        self.guest.memory.frames.role(address)
    }

    pub fn pvalidate(&self, address: u64, size: PageSize, validate: bool) -> Result<(), Error> {
        self.guest.memory.pvalidate(PvalidateEntry {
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
        let mut state = Vmsa::reset(GUEST_VMPL, GUEST_FEATURES);
        change(&mut state);
        _ = [vmsa, calling_area].map(|page| self.validate(page));
        self.guest.memory.write(vmsa, state.as_bytes()).unwrap();
    }

    pub fn vmsa(&self) -> Vmsa {
        Vmsa::read_from_prefix(&self.model.page(VMSA).bytes)
            .unwrap()
            .0
    }

    pub fn set_register(&self, offset: usize, value: u64) {
        self.model
            .write(VMSA + offset as u64, value.as_bytes())
            .unwrap();
    }

    pub fn exit_to_host(&self) {
        self.set_register(offset_of!(Vmsa, exit_code), exit::VMGEXIT);
    }

    /// Leaves the first vCPU as a guest does that calls the monitor.
    pub fn post_call(&self) {
        self.exit_to_host();
        self.model.write(CALLING_AREA, &[1]).unwrap();
    }

    /// Makes a core call, and returns its result and RCX.
    pub fn call(&self, number: u32, rcx: u64) -> (Error, u64) {
        self.set_register(Register::Rcx as usize, rcx);
        self.post_call();
        let call = self.guest.take_call(0).unwrap();
        let result = self.guest.core_call(0, number, &call, &[(0x77, 2..=3)]);
        call.finish(result);
        (Error(self.vmsa().rax as u32), self.vmsa().rcx)
    }
}

//! The protocol on the real frame record, against the model of the RMP that the core's tests use.
//! Layouts are written out as numbers, so that the tests do not share a mistake with the crates.

mod locking;
#[allow(dead_code, reason = "the core's tests use the rest")]
#[path = "../../../../svsm/core/tests/core/machine.rs"]
mod machine;
mod patching;
mod watching;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use snp::rmp::{PageSize, Permissions};
use svsm_api::address::Gpa;
use svsm_api::kernel::StopVm;
use svsm_api::protocol::{Call, Error, Protocol};
use svsm_api::services::{GuestMemory, Monitor, NotGuestMemory, Recorder, Tick};
use svsm_core::frames::Role;
use svsm_core::vcpus::Guest;
use svsm_lock::{LOCK, Lock, PREPARE, STATUS};
use zerocopy::IntoBytes;

use machine::{FREE, Model, Vm};

/// The kernel has one large page of code. Its module has two small ones, which lie in reverse order.
const TEXT: u64 = FREE;
const MODULE: [u64; 2] = [0xA0_3000, 0xA0_1000];
const LINEAR: u64 = 0xffff_ffff_8100_0000;
const MODULE_LINEAR: u64 = 0xffff_ffff_c000_0000;
const LARGE_DATA: u64 = 0x80_0000;
const TABLES: u64 = 0xA1_0000;
const DATA: u64 = 0xA0_2000;

const READ_WRITE: Permissions = Permissions::READ.union(Permissions::WRITE);
const NOT_FOR_RING_0: Permissions = READ_WRITE.union(Permissions::USER_EXECUTE);

/// The rest of the monitor. A vCPU is its index.
struct Services {
    vm: Vm<'static>,
    always_ticks: AtomicBool,
    log_is_busy: AtomicBool,
    records: Mutex<Vec<Vec<u8>>>,
    stopped: Mutex<Option<String>>,
}

impl Monitor for &Services {
    type Cpu = usize;

    fn cpu_index(&self, cpu: &usize) -> usize {
        *cpu
    }
}

impl GuestMemory for &Services {
    fn read_guest(&self, Gpa(address): Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.vm.read(address, into)
    }

    fn write_guest(&self, Gpa(address): Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.vm.write(address, from)
    }
}

impl Tick for &Services {
    fn tick_elapsed(&self, _: &mut usize) -> bool {
        self.always_ticks.load(Relaxed)
    }

    fn forget_tick(&self, _: &mut usize) {}
}

impl StopVm for &Services {
    fn stop_vm(&self, reason: fmt::Arguments) {
        *self.stopped.lock().unwrap() = Some(reason.to_string());
    }
}

impl Recorder<usize> for Services {
    fn record(&self, _: &mut usize, body: &[u8]) -> Result<(), Error> {
        if self.log_is_busy.load(Relaxed) {
            return Err(Error::BUSY);
        }
        self.records.lock().unwrap().push(body.into());
        Ok(())
    }
}

type Entry = [u64; 4];

const RANGES: [Entry; 3] = [
    [LINEAR, TEXT, 2 << 20, 0],
    [MODULE_LINEAR, MODULE[0], 4096, 0],
    [MODULE_LINEAR + 4096, MODULE[1], 4096, 0],
];

struct Kernel {
    services: &'static Services,
    vm: &'static Vm<'static>,
    lock: Lock<'static, &'static Services, Guest<'static, &'static Model>, Services>,
}

impl Kernel {
    fn new() -> Self {
        let services = &*Box::leak(Box::new(Services {
            vm: Vm::new(),
            always_ticks: false.into(),
            log_is_busy: false.into(),
            records: Mutex::default(),
            stopped: Mutex::default(),
        }));
        let vm = &services.vm;
        for page in [TEXT, LARGE_DATA] {
            vm.pvalidate(page, PageSize::Large, true).unwrap();
        }
        for page in [MODULE[0], MODULE[1], DATA, TABLES, TABLES + 4096] {
            vm.validate(page).unwrap();
        }
        let lock = Lock::new(services, &vm.guest, services);
        Self { services, vm, lock }
    }

    fn locked(sites: &[Entry], grace: u64) -> Self {
        let kernel = Self::new();
        kernel.prepare(&RANGES, sites, grace).unwrap();
        kernel.call(LOCK, 0, 0).unwrap();
        kernel
    }

    /// Returns the result and RCX.
    fn call_on(&self, mut cpu: usize, number: u32, rcx: u64, rdx: u64) -> (Result<(), Error>, u64) {
        let mut call = Call {
            number,
            rcx,
            rdx,
            ..Call::default()
        };
        (self.lock.call(&mut cpu, &mut call), call.rcx)
    }

    fn call(&self, number: u32, rcx: u64, rdx: u64) -> Result<(), Error> {
        self.call_on(0, number, rcx, rdx).0
    }

    fn prepare(&self, ranges: &[Entry], sites: &[Entry], grace: u64) -> Result<(), Error> {
        let header = [
            ranges.len() as u64 | (sites.len() as u64) << 32,
            grace,
            0,
            0,
        ];
        for (at, entry) in (TABLES..)
            .step_by(32)
            .zip([&[header], ranges, sites].concat())
        {
            self.vm.write(at, entry.as_bytes()).unwrap();
        }
        self.call(PREPARE, TABLES, 0)
    }

    fn status(&self) -> [u8; 56] {
        self.call(STATUS, DATA, 0).unwrap();
        self.vm.model.page(DATA).bytes[..56].try_into().unwrap()
    }

    fn is_locked(&self) -> bool {
        self.status()[16] == 1
    }

    /// Those of VMPL2. VMPL3 must have none.
    fn permissions(&self, address: u64) -> Permissions {
        let page = self.vm.model.page(address);
        assert_eq!(page.permissions[3], Permissions::empty());
        page.permissions[2]
    }

    fn records(&self) -> Vec<Vec<u8>> {
        self.services.records.lock().unwrap().clone()
    }
}

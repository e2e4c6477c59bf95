//! The engine's state.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use nestedsgx_abi::call::{MonitorStatus, PROTOCOL_VERSION, Query};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::arch::PAGE_BYTES;
use crate::enclave::EnclaveCell;
use crate::epcm::Epcm;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::lease::Lease;
use crate::paging::Cipher;
use crate::platform::Platform;
use crate::quote::Aik;
use crate::roots::Roots;
use crate::sigstruct::Verifier;
use crate::space::{Space, SpaceCell};
use crate::table::Table;

/// All enclaves of one VM. One value serves all vCPUs at once.
pub struct Engine<P: Platform> {
    pub(crate) platform: P,
    pub(crate) epcm: Epcm,
    pub(crate) enclaves: Table<EnclaveCell>,
    pub(crate) spaces: Table<SpaceCell<P>>,
    pub(crate) verifier: SpinMutex<Verifier>,
    pub(crate) keys: Keys,
    pub(crate) cipher: Cipher,
    pub(crate) roots: SpinMutex<Roots>,
    pub(crate) aik: Aik,
    pub(crate) counters: Counters,
    pub(crate) locals: Box<[Local<P>; LOCALS]>,
}

/// With more vCPUs than this, some share a [`Local`].
const LOCALS: usize = 256;

/// What a vCPU writes at each entry, on a cache line of its own.
#[repr(align(64))]
pub struct Local<P: Platform> {
    pub lease: Lease<Option<Space<P>>>,
    pub counters: ThreadCounters,
}

const MAX_ENCLAVES: u16 = 1024;
/// On average: any one enclave may have them all.
const SPACES_PER_ENCLAVE: u16 = 2;
pub const MAX_SPACES: u16 = MAX_ENCLAVES * SPACES_PER_ENCLAVE;

/// The lengths of the fixed tables.
struct Capacity {
    pages: u32,
    enclaves: u16,
    spaces: u16,
}

impl Capacity {
    fn of(epc_bytes: u64) -> Self {
        // The least that runs: a SECS, a TCS, an SSA frame, code and four tables.
        const SMALLEST_ENCLAVE_PAGES: u32 = 8;
        let pages = u32::try_from(epc_bytes / PAGE_BYTES).expect("the EPC is under 16 TiB");
        let enclaves = (pages / SMALLEST_ENCLAVE_PAGES).min(MAX_ENCLAVES.into()) as u16;
        Self {
            pages,
            enclaves,
            spaces: SPACES_PER_ENCLAVE * enclaves,
        }
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct ThreadCounters {
    pub eenters: Counter,
    pub eresumes: Counter,
    pub eexits: Counter,
    pub tick_exits: Counter,
    pub exception_exits: Counter,
}

#[derive(Default)]
pub struct Counters {
    pub ereports: Counter,
    pub pages_added: Counter,
    pub pages_mapped: Counter,
    pub pages_augmented: Counter,
    pub pages_evicted: Counter,
    pub pages_loaded: Counter,
}

const VERSION: [u32; 3] = {
    const fn number(digits: &str) -> u32 {
        match u32::from_str_radix(digits, 10) {
            Ok(number) => number,
            Err(_) => panic!("a version is made of numbers"),
        }
    }
    [
        number(env!("CARGO_PKG_VERSION_MAJOR")),
        number(env!("CARGO_PKG_VERSION_MINOR")),
        number(env!("CARGO_PKG_VERSION_PATCH")),
    ]
};

impl<P: Platform> Engine<P> {
    /// Makes the fixed tables and this boot's keys. It asks nothing of the firmware.
    pub fn new(platform: P) -> Self {
        let epc = platform.epc();
        let capacity = Capacity::of(epc.end - epc.start);
        let locals = (0..LOCALS).map(|_| Local {
            lease: Lease::default(),
            counters: ThreadCounters::default(),
        });
        let Ok(locals) = locals.collect::<Box<[_]>>().try_into() else {
            unreachable!("the length is right");
        };
        Self {
            locals,
            epcm: Epcm::new(capacity.pages),
            enclaves: Table::new(capacity.enclaves),
            spaces: Table::new(capacity.spaces),
            verifier: SpinMutex::new(Verifier),
            keys: Keys::new(&platform),
            roots: SpinMutex::default(),
            aik: Aik::new(&platform),
            cipher: Cipher::new(&platform),
            counters: Counters::default(),
            platform,
        }
    }

    /// The most heap that an engine with this much EPC ever uses, on any number
    /// of vCPUs, with room for an allocator's overhead.
    pub fn heap_bytes(epc_bytes: u64) -> usize {
        let capacity = Capacity::of(epc_bytes);
        // An `Arc`'s two counts, and as much again for its allocation.
        let space = size_of::<Option<Space<P>>>() + 4 * size_of::<usize>();
        Epcm::heap_bytes(capacity.pages)
            + Table::<EnclaveCell>::heap_bytes(capacity.enclaves)
            + Table::<SpaceCell<P>>::heap_bytes(capacity.spaces)
            + usize::from(capacity.spaces) * space
            + size_of::<[Local<P>; LOCALS]>()
            + Verifier::HEAP_BYTES
    }

    /// The platform that the engine was made with.
    pub fn platform(&self) -> &P {
        &self.platform
    }

    pub(crate) fn local(&self, cpu: &P::Cpu) -> &Local<P> {
        &self.locals[self.platform.cpu_index(cpu) % LOCALS]
    }

    /// Waits for a lock, but not beyond the tick.
    pub(crate) fn lock<'a, T>(
        &self,
        cpu: &mut P::Cpu,
        mutex: &'a SpinMutex<T>,
    ) -> Result<SpinMutexGuard<'a, T>> {
        loop {
            if let Some(guard) = mutex.try_lock() {
                return Ok(guard);
            }
            if self.platform.tick_elapsed(cpu) {
                return Err(Error::Unfinished);
            }
            core::hint::spin_loop();
        }
    }

    pub(crate) fn query(&self, _: &mut P::Cpu, request: &mut Query) -> Result {
        let counters = &self.counters;
        let total = |counter: fn(&ThreadCounters) -> &Counter| {
            let each = self.locals.iter().map(|it| counter(&it.counters).get());
            each.fold(0, u64::wrapping_add)
        };
        request.monitor = MonitorStatus {
            version: VERSION,
            protocol_version: PROTOCOL_VERSION,
            epc_base: self.platform.epc().start,
            epc_pages: self.epcm.pages(),
            free_epc_pages: self.platform.free_epc_pages(),
            enclaves: self.enclaves.live(),
            max_enclaves: self.enclaves.capacity(),
            spaces: self.spaces.live(),
            max_spaces: self.spaces.capacity(),
            eenters: total(|it| &it.eenters),
            eresumes: total(|it| &it.eresumes),
            eexits: total(|it| &it.eexits),
            tick_exits: total(|it| &it.tick_exits),
            exception_exits: total(|it| &it.exception_exits),
            ereports: counters.ereports.get(),
            pages_added: counters.pages_added.get(),
            pages_mapped: counters.pages_mapped.get(),
            pages_augmented: counters.pages_augmented.get(),
            pages_evicted: counters.pages_evicted.get(),
            pages_loaded: counters.pages_loaded.get(),
            reserved: Default::default(),
        };
        Ok(())
    }
}

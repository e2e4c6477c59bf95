use std::alloc::{Layout, alloc};
use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use svsm_api::address::{Gpa, UserPage};
use svsm_api::services::Unfinished;
use svsm_api::user::Access;
use svsm_core::frames::{Frames, FramesBuilder, Role};
use svsm_core::shootdown::{Initiator, Shootdown};
use svsm_mm::{EntryBits, Pool, Space, Vcpu};

pub const PAGE: u64 = 4096;
pub const GUEST: u64 = 0x10_0000;
pub const VMSA: u64 = 0x20_0000;
pub const POOL: u64 = 0x30_0000;
pub const POOL_PAGES: u32 = 32;
pub const LINEAR: u64 = 0x7f12_3456_7000;

pub const C_BIT: u64 = 1 << 51;
pub const MONITOR_ENTRY: u64 = 0x8_0063 | C_BIT;

pub const PRESENT: u64 = 1 << 0;
pub const WRITABLE: u64 = 1 << 1;
pub const USER: u64 = 1 << 2;
const GLOBAL: u64 = 1 << 8;
pub const NO_EXECUTE: u64 = 1 << 63;
pub const ADDRESS: u64 = (1 << 47) - PAGE;

pub const fn access(write: bool, execute: bool) -> Access {
    Access { write, execute }
}

pub fn at(linear: u64) -> UserPage {
    UserPage::containing(linear).unwrap()
}

pub struct Machine {
    pub pool: Pool,
    frames: Frames<'static>,
    /// The pool's memory, as the processor sees it.
    words: &'static [AtomicU64],
    shootdown: Shootdown<8>,
}

impl Machine {
    /// The pool starts out full of what the host put there.
    pub fn new() -> &'static Self {
        let size = u64::from(POOL_PAGES) * PAGE;
        let records = Vec::from_iter((0..(POOL + size) / PAGE).map(|_| AtomicU32::new(0)));
        let frames = FramesBuilder::new(records.leak())
            .assign(GUEST..VMSA, Role::Guest)
            .assign(VMSA..VMSA + PAGE, Role::Vmsa)
            .assign(POOL..POOL + size, Role::Pool)
            .finish();
        // SAFETY: the memory is new, aligned, of this size, and never freed.
        let (pool, words) = unsafe {
            let start = alloc(Layout::from_size_align(size as usize, 4096).unwrap());
            start.write_bytes(0xee, size as usize);
            (
                Pool::new(Gpa(POOL)..Gpa(POOL + size), start, frames),
                std::slice::from_raw_parts(start.cast(), size as usize / 8),
            )
        };
        Box::leak(Box::new(Self {
            pool,
            frames,
            words,
            shootdown: Shootdown::default(),
        }))
    }

    pub fn space(&'static self) -> Space {
        let bits = EntryBits {
            c_bit: C_BIT,
            monitor_entry: MONITOR_ENTRY,
        };
        // SAFETY: only the model below runs on the tables.
        unsafe { Space::new(&self.pool, bits) }.unwrap()
    }

    pub fn cpu(&'static self, index: usize) -> Cpu {
        self.shootdown.register(index, index as u32);
        Cpu {
            machine: self,
            index,
            tlb: HashMap::new(),
            root: 0,
            patience: 3,
            on_ipi: Box::new(|_| ()),
        }
    }

    /// Whether the guest could now turn the frame into a VMSA, or give it to the host.
    pub fn can_change_role(&self, frame: u64) -> bool {
        !self.frames.is_pinned(Gpa(frame))
    }

    pub fn entry(&self, table: u64, index: u64) -> u64 {
        self.words[((table - POOL) / 8 + index) as usize].load(SeqCst)
    }

    /// The last-level entry, by the processor's rules for ring 3.
    pub fn walk(&self, root: u64, linear: u64) -> Option<u64> {
        (0..4).rev().try_fold(root, |above, level| {
            let entry = self.entry(above & ADDRESS, linear >> (12 + 9 * level) & 511);
            assert!(
                entry == 0 || entry & C_BIT != 0,
                "a mapping is shared with the host"
            );
            (entry & (PRESENT | USER) == PRESENT | USER).then_some(entry)
        })
    }
}

pub struct Cpu {
    machine: &'static Machine,
    index: usize,
    tlb: HashMap<u64, u64>,
    root: u64,
    /// How often it may ask before the tick comes.
    pub patience: u64,
    pub on_ipi: Box<dyn FnMut(u32) + Send>,
}

impl Cpu {
    fn write_cr3(&mut self, root: u64) {
        self.root = root;
        self.tlb.retain(|_, entry| *entry & GLOBAL != 0);
    }

    /// Runs `work` in ring 3, between the two writes to CR3 that the trap code makes.
    pub fn in_ring_3<T>(&mut self, space: &Space, work: impl FnOnce(&mut Self) -> T) -> T {
        let _active = self.machine.shootdown.activate(self.index, space.root());
        self.write_cr3(space.root().0);
        let outcome = work(self);
        self.write_cr3(0);
        outcome
    }

    /// The frame that an access reaches.
    pub fn touch(&mut self, linear: u64) -> Option<u64> {
        if !self.tlb.contains_key(&linear) {
            let entry = self.machine.walk(self.root, linear)?;
            self.tlb.insert(linear, entry);
        }
        Some(self.tlb[&linear] & ADDRESS)
    }
}

// SAFETY: `in_ring_3` takes part in the shootdown.
unsafe impl Vcpu for Cpu {
    fn tick_elapsed(&mut self) -> bool {
        self.patience = self.patience.saturating_sub(1);
        self.patience == 0
    }

    fn shoot_down(&mut self, root: Gpa) -> Result<(), Unfinished> {
        self.machine.shootdown.flush(root, self)
    }
}

impl Initiator for Cpu {
    fn send_ipi(&mut self, apic_id: u32) {
        (self.on_ipi)(apic_id);
    }

    fn gives_up(&mut self) -> bool {
        std::thread::yield_now();
        self.tick_elapsed()
    }
}

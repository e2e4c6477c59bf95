use std::alloc::{Layout, alloc};
use std::collections::HashMap;
use std::sync::atomic::AtomicU32;

use sgx_protocol::platform::Access;
use svsm_core::frames::{Frames, Role};
use svsm_core::presence::{Presence, Waiter};
use svsm_shadow::{Epc, Shared, Space, Vcpu};

pub const PAGE: u64 = 4096;
pub const GUEST: u64 = 0x10_0000;
pub const VMSA: u64 = 0x20_0000;
pub const EPC: u64 = 0x30_0000;
pub const EPC_PAGES: u32 = 32;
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

pub struct Machine {
    pub shared: Shared,
    pub presence: Presence,
}

impl Machine {
    /// The EPC starts out full of what the host put there.
    pub fn new() -> &'static Self {
        let size = u64::from(EPC_PAGES) * PAGE;
        let records = Vec::from_iter((0..(EPC + size) / PAGE).map(|_| AtomicU32::new(0)));
        let frames = Frames::new(records.leak());
        frames.assign(GUEST..VMSA, Role::Guest);
        frames.assign(VMSA..VMSA + PAGE, Role::Vmsa);
        frames.assign(EPC..EPC + size, Role::Epc);
        // SAFETY: the memory is new, aligned, of this size, and never freed.
        let epc = unsafe {
            let start = alloc(Layout::from_size_align(size as usize, 4096).unwrap());
            start.write_bytes(0xee, size as usize);
            Epc::new(EPC..EPC + size, start)
        };
        Box::leak(Box::new(Self {
            shared: Shared {
                epc,
                frames,
                c_bit: C_BIT,
                monitor_entry: MONITOR_ENTRY,
            },
            presence: Presence::new(),
        }))
    }

    pub fn space(&'static self) -> Space {
        Space::new(&self.shared).unwrap()
    }

    pub fn cpu(&'static self, index: usize) -> Cpu {
        self.presence.announce(index, index as u32);
        Cpu {
            machine: self,
            index,
            tlb: HashMap::new(),
            root: 0,
            patience: 3,
            on_nudge: Box::new(|_| ()),
        }
    }

    /// Whether the guest could now turn the frame into a VMSA, or give it to the host.
    pub fn can_change_role(&self, frame: u64) -> bool {
        self.shared.frames.claim(frame, PAGE, Role::Guest).is_ok()
    }

    pub fn entry(&self, table: u64, index: u64) -> u64 {
        let (epc, mut bytes) = (&self.shared.epc, [0; 8]);
        epc.read(epc.page_at(table).unwrap(), index as usize * 8, &mut bytes);
        u64::from_le_bytes(bytes)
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
    pub on_nudge: Box<dyn FnMut(u32) + Send>,
}

impl Cpu {
    fn write_cr3(&mut self, root: u64) {
        self.root = root;
        self.tlb.retain(|_, entry| *entry & GLOBAL != 0);
    }

    /// Runs `work` in ring 3, between the two writes to CR3 that the trap code makes.
    pub fn in_ring_3<T>(&mut self, space: &Space, work: impl FnOnce(&mut Self) -> T) -> T {
        let _stay = self.machine.presence.stay(self.index, space.root());
        self.write_cr3(space.root());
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

impl Vcpu for Cpu {
    fn tick_elapsed(&mut self) -> bool {
        self.patience = self.patience.saturating_sub(1);
        self.patience == 0
    }

    fn flush_user(&mut self, root: u64) -> bool {
        self.machine.presence.flush(root, self)
    }
}

impl Waiter for Cpu {
    fn nudge(&mut self, apic_id: u32) {
        (self.on_nudge)(apic_id);
    }

    fn gives_up(&mut self) -> bool {
        std::thread::yield_now();
        self.tick_elapsed()
    }
}

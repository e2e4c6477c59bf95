//! Nested page tables, one set per [`View`]. They cache the RMP: entries are made on a fault,
//! and dropped when the RMP changes.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use snp::rmp::{PageSize, VMPL_COUNT};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::host::arena::Arena;

type Table = [AtomicU64; 512];

/// A nested walk counts as a user access. With A and D preset, it never writes an entry.
const READABLE: Flags = Flags::PRESENT
    .union(Flags::USER_ACCESSIBLE)
    .union(Flags::ACCESSED)
    .union(Flags::DIRTY);

/// The entry for a page, or zero for none.
pub fn leaf(host_address: u64, write: bool, execute: bool) -> u64 {
    let mut flags = READABLE;
    flags.set(Flags::WRITABLE, write);
    flags.set(Flags::NO_EXECUTE, !execute);
    host_address | flags.bits()
}

/// The same entry, with the right to execute.
pub fn executable(leaf: u64) -> u64 {
    leaf & !Flags::NO_EXECUTE.bits()
}

fn index(address: u64, level: u32) -> usize {
    (address >> (12 + 9 * level)) as usize % 512
}

/// The table that an entry above the last level points to.
fn child(entry: &AtomicU64) -> Option<&'static Table> {
    let entry = entry.load(Relaxed);
    let is_table = entry != 0 && entry & Flags::HUGE_PAGE.bits() == 0;
    // SAFETY: such an entry was made by `descend`, from a page of the pool. None is ever freed.
    is_table.then(|| unsafe { &*((entry & !0xFFF) as *const Table) })
}

/// One set of tables. A nested entry has one execute bit, where the RMP has one for ring 3 and one for
/// the other rings, so each level has two sets.
///
/// The main set can run what ring 0 may run. A level stays on it until ring 3 fetches from a page that
/// only ring 3 may run. The other set can run just the pages that ring 3 has fetched from, so the next
/// entry into the kernel faults, and leads back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub vmpl: u8,
    pub is_for_ring_3: bool,
}

impl View {
    pub const fn main(vmpl: u8) -> Self {
        Self {
            vmpl,
            is_for_ring_3: false,
        }
    }

    pub const fn for_ring_3(vmpl: u8) -> Self {
        Self {
            vmpl,
            is_for_ring_3: true,
        }
    }
}

/// The tables of all levels.
pub struct NestedTables {
    roots: &'static [[Table; 2]],
    pool: Range<u64>,
}

impl NestedTables {
    /// Reserves enough tables to map `ram` bytes in small pages at both aliases of four views.
    pub fn new(arena: &mut Arena, ram: u64) -> Self {
        let size = (ram / LARGE_PAGE_SIZE * 2 * VMPL_COUNT as u64 + 256) * PAGE_SIZE;
        let size = size.min(256 << 20);
        let start = arena.reserve(size, PAGE_SIZE);
        Self {
            roots: arena.slice(VMPL_COUNT),
            pool: start..start + size,
        }
    }

    fn root(&self, view: View) -> &'static Table {
        &self.roots[usize::from(view.vmpl)][usize::from(view.is_for_ring_3)]
    }

    /// The nested CR3 of a view.
    pub fn cr3(&self, view: View) -> u64 {
        self.root(view).as_ptr() as u64
    }

    fn descend(&mut self, entry: &AtomicU64) -> &'static Table {
        loop {
            if let Some(table) = child(entry) {
                return table;
            }
            if self.pool.is_empty() {
                crate::stop!("the emulator has run out of nested page tables");
            }
            // SAFETY: the page is the pool's, and leaves it here.
            unsafe { (self.pool.start as *mut Table).write_bytes(0, 1) };
            entry.store(leaf(self.pool.start, true, true), Relaxed);
            self.pool.start += PAGE_SIZE;
        }
    }

    fn directory_entry(&mut self, view: View, address: u64) -> &'static AtomicU64 {
        let pointers = self.descend(&self.root(view)[index(address, 3)]);
        &self.descend(&pointers[index(address, 2)])[index(address, 1)]
    }

    /// Maps one small page.
    pub fn map_page(&mut self, view: View, address: u64, leaf: u64) {
        let entry = self.directory_entry(view, address);
        self.descend(entry)[index(address, 0)].store(leaf, Relaxed);
    }

    /// Maps the 2 MiB around `address`, with one entry if its pages are alike.
    pub fn map_region(&mut self, view: View, address: u64, leaves: &[u64; 512]) {
        let entry = self.directory_entry(view, address);
        let alike = leaves.windows(2).all(|pair| pair[1] == pair[0] + PAGE_SIZE);
        if alike && child(entry).is_none() {
            entry.store(leaves[0] | Flags::HUGE_PAGE.bits(), Relaxed);
            return;
        }
        for (slot, &leaf) in self
            .descend(entry)
            .iter()
            .zip(leaves)
            .filter(|(_, leaf)| **leaf != 0)
        {
            slot.store(leaf, Relaxed);
        }
    }

    /// The entries that are there for a page, which may be empty.
    fn entries(&self, view: View, address: u64, size: PageSize) -> &'static [AtomicU64] {
        let directory = child(&self.root(view)[index(address, 3)])
            .and_then(|pointers| child(&pointers[index(address, 2)]));
        let Some(directory) = directory else {
            return &[];
        };
        let entry = &directory[index(address, 1)];
        match child(entry) {
            Some(table) => &table[index(address, 0)..][..(size.bytes() / PAGE_SIZE) as usize],
            None => core::slice::from_ref(entry),
        }
    }

    /// Whether a page is mapped with the right to execute.
    pub fn can_run(&self, view: View, address: u64) -> bool {
        let entry = self.entries(view, address, PageSize::Small).first();
        (entry.map(|entry| entry.load(Relaxed))).is_some_and(|it| it != 0 && it == executable(it))
    }

    /// Drops what maps a page. Returns whether a TLB may hold it.
    pub fn unmap(&mut self, view: View, address: u64, size: PageSize) -> bool {
        self.entries(view, address, size)
            .iter()
            .fold(false, |mapped, entry| {
                mapped | (entry.swap(0, Relaxed) != 0)
            })
    }
}

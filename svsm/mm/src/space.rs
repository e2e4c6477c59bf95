//! Shadow page tables: all that ring 3 can reach.
//!
//! The tables are pages of the pool, and live as long as their space, so readers need no lock.
//! An entry above the last level owns the table that it names, and one of the last level holds a
//! pin on its frame. Unmapping first clears only the present bit; the entry and its pin go once no
//! TLB can hold it.

use core::ops::{ControlFlow, Range};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use snp::PAGE_SIZE;
use spin::mutex::SpinMutex;
use svsm_api::address::{Gpa, UserPage, UserRange};
use svsm_api::pool::{OutOfPages, PageNumber};
use svsm_api::services::Unfinished;
use svsm_api::user::{Access, Frame, MapError};
use svsm_core::frames::Role;
use svsm_core::image::ADDRESS_LIMIT;
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::pool::{DataPage, Pool, Table, TablePage};

const ROOT_LEVEL: u32 = 3;
/// Every entry has these. With A and D preset, the processor never writes to a table.
const USER: Flags = (Flags::PRESENT.union(Flags::USER_ACCESSIBLE))
    .union(Flags::ACCESSED)
    .union(Flags::DIRTY);

/// The calling vCPU.
///
/// # Safety
/// Frames are reused on the word of `shoot_down`, which must do what it says.
pub unsafe trait Vcpu {
    /// Whether long work should stop and let the guest run.
    fn tick_elapsed(&mut self) -> bool;
    /// Waits until no TLB holds what was removed from the tables at `root` before this call, or
    /// until the tick.
    fn shoot_down(&mut self, root: Gpa) -> Result<(), Unfinished>;
}

/// What the machine dictates of the entries.
#[derive(Clone, Copy)]
pub struct EntryBits {
    /// The C-bit, which makes a mapping private.
    pub c_bit: u64,
    /// The last entry of each root: what a trap needs of the monitor.
    pub monitor_entry: u64,
}

/// The bytes that one entry maps at a level.
const fn span(level: u32) -> u64 {
    1 << (12 + 9 * level)
}

fn flags_of(entry: u64) -> Flags {
    Flags::from_bits_retain(entry)
}

fn address_of(entry: u64) -> Gpa {
    Gpa(entry & (ADDRESS_LIMIT - PAGE_SIZE))
}

/// One set of tables. In the lower half it maps only data pages of its pool, and ordinary memory of
/// the guest that is not executable. In the upper half it has only the monitor's entry.
pub struct Space {
    root: TablePage,
    pool: &'static Pool,
    c_bit: u64,
    /// Held to change an entry. A vCPU that is in ring 3 never needs it to leave.
    writer: SpinMutex<()>,
}

impl Space {
    /// Makes tables that map nothing for ring 3.
    ///
    /// # Safety
    /// `bits` must be those of the machine that will run on the tables.
    pub unsafe fn new(pool: &'static Pool, bits: EntryBits) -> Result<Self, OutOfPages> {
        let space = Self {
            root: pool.allocate_table()?,
            pool,
            c_bit: bits.c_bit,
            writer: SpinMutex::new(()),
        };
        space.root_table()[511].store(bits.monitor_entry, Release);
        Ok(space)
    }

    /// The physical address of the root table.
    pub fn root(&self) -> Gpa {
        self.pool.table_address(&self.root)
    }

    fn root_table(&self) -> &Table {
        // SAFETY: only `destroy` frees the root, and it takes the space.
        unsafe { self.pool.table_at(self.root()) }
    }

    /// The table that `slot` names, if any.
    ///
    /// # Safety
    /// The slot must be one of this space's lower half, above the last level.
    unsafe fn table_below(&self, slot: &AtomicU64) -> Option<&Table> {
        let entry = slot.load(Acquire);
        // SAFETY: such a slot owns a table. Only `destroy` frees that, and it takes the space.
        (entry != 0).then(|| unsafe { self.pool.table_at(address_of(entry)) })
    }

    fn private(&self, address: Gpa, flags: Flags) -> u64 {
        address.0 | self.c_bit | flags.bits()
    }

    /// Walks towards the last-level slot for a page. If a table on the way is missing, this gives
    /// the empty slot above it as the error.
    fn walk(&self, at: UserPage) -> Result<&AtomicU64, &AtomicU64> {
        let index = |level| (at.start() / span(level)) as usize % 512;
        let mut slot = &self.root_table()[index(ROOT_LEVEL)];
        for level in (0..ROOT_LEVEL).rev() {
            // SAFETY: a `UserPage` is in the lower half, and the slot is a level above `level`.
            slot = &unsafe { self.table_below(slot) }.ok_or(slot)?[index(level)];
        }
        Ok(slot)
    }

    /// Looks up a page.
    pub fn translate(&self, at: UserPage) -> Option<(Frame<PageNumber>, Access)> {
        let entry = self.walk(at).ok()?.load(Acquire);
        let (address, flags) = (address_of(entry), flags_of(entry));
        let frame = (self.pool.number_at(address)).map_or(Frame::Guest(address), Frame::Pool);
        let access = Access {
            write: flags.contains(Flags::WRITABLE),
            execute: !flags.contains(Flags::NO_EXECUTE),
        };
        flags.contains(Flags::PRESENT).then_some((frame, access))
    }

    /// Maps a page, or widens its mapping.
    pub fn map(
        &self,
        at: UserPage,
        frame: Frame<&DataPage>,
        access: Access,
    ) -> Result<(), MapError> {
        let (address, role) = match frame {
            Frame::Pool(page) => (self.pool.address(page), Role::Pool),
            Frame::Guest(address) => (address.page_start(), Role::Guest),
        };
        let pin = (self.pool.frames.pin(address, &[role])).ok_or(MapError::NotGuestMemory)?;
        let mut flags = USER;
        flags.set(Flags::WRITABLE, access.write);
        flags.set(Flags::NO_EXECUTE, !access.execute || role == Role::Guest);
        let new = self.private(address, flags);

        let _writer = self.writer.lock();
        let slot = loop {
            match self.walk(at) {
                Ok(slot) => break slot,
                Err(empty) => self.add_table(empty)?,
            }
        };
        match slot.load(Acquire) {
            0 => pin.keep(),
            old if is_widening(old, new) => {}
            _ => return Err(MapError::Occupied),
        }
        slot.store(new, Release);
        Ok(())
    }

    fn add_table(&self, empty: &AtomicU64) -> Result<(), MapError> {
        let table = (self.pool.allocate_table()).map_err(|OutOfPages| MapError::OutOfPages)?;
        let entry = self.private(self.pool.leak_table(table), USER | Flags::WRITABLE);
        empty.store(entry, Release);
        Ok(())
    }

    /// Calls `visit` with the slots, in one last-level table after another, that map `range`.
    fn each_table<B>(
        &self,
        range: UserRange,
        mut visit: impl FnMut(&[AtomicU64]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        fn descend<B>(
            space: &Space,
            table: &Table,
            level: u32,
            range: Range<u64>,
            visit: &mut impl FnMut(&[AtomicU64]) -> ControlFlow<B>,
        ) -> ControlFlow<B> {
            let first = range.start / span(level);
            let count = range.end.div_ceil(span(level)) - first;
            let slots = &table[first as usize % 512..][..count as usize];
            if level == 0 {
                return visit(slots);
            }
            for (start, slot) in (first..).map(|index| index * span(level)).zip(slots) {
                // SAFETY: the range is within a `UserRange`, and this is not the last level.
                if let Some(below) = unsafe { space.table_below(slot) } {
                    let part = range.start.max(start)..range.end.min(start + span(level));
                    descend(space, below, level - 1, part, visit)?;
                }
            }
            ControlFlow::Continue(())
        }

        let range = range.addresses();
        if range.is_empty() {
            return ControlFlow::Continue(());
        }
        descend(self, self.root_table(), ROOT_LEVEL, range, &mut visit)
    }

    /// Empties a slot, and ends the pin that it held.
    ///
    /// # Safety
    /// The slot must be of the last level, and no TLB may hold its entry.
    unsafe fn release(&self, slot: &AtomicU64) {
        let entry = slot.swap(0, Release);
        if entry != 0 {
            // SAFETY: `map` kept one pin for the entry, which the swap has taken.
            unsafe { self.pool.frames.unpin(address_of(entry)) };
        }
    }

    /// Unmaps pages. Each attempt empties at least one table, unless another vCPU is stuck.
    pub fn unmap(&self, cpu: &mut impl Vcpu, range: UserRange) -> Result<(), Unfinished> {
        let _writer = self.writer.lock();
        let mut worked = false;
        let outcome = self.each_table(range, |slots| {
            let used = || slots.iter().filter(|slot| slot.load(Acquire) != 0);
            if used().next().is_none() {
                return ControlFlow::Continue(());
            }
            if core::mem::replace(&mut worked, true) && cpu.tick_elapsed() {
                return ControlFlow::Break(Unfinished);
            }
            used().for_each(|slot| _ = slot.fetch_and(!Flags::PRESENT.bits(), Release));
            if cpu.shoot_down(self.root()).is_err() {
                return ControlFlow::Break(Unfinished);
            }
            // SAFETY: the entries were made absent before the shootdown, and the lock keeps them so.
            used().for_each(|slot| unsafe { self.release(slot) });
            ControlFlow::Continue(())
        });
        outcome.break_value().map_or(Ok(()), Err)
    }

    /// Frees the tables, or gives the space back if the tick comes first.
    pub fn destroy(self, cpu: &mut impl Vcpu) -> Result<(), Self> {
        let lower_half = &self.root_table()[..256];
        // SAFETY: owning the space proves that no vCPU runs on it, so no TLB holds it, and that
        // nothing else refers to its tables.
        if unsafe { self.free_below(cpu, lower_half, ROOT_LEVEL) }.is_break() {
            return Err(self);
        }
        self.pool.free_table(self.root);
        Ok(())
    }

    /// Empties `slots`, which are at `level`, and frees all tables below them.
    ///
    /// # Safety
    /// The slots must be of this space's lower half, and the caller must own the space.
    unsafe fn free_below(
        &self,
        cpu: &mut impl Vcpu,
        slots: &[AtomicU64],
        level: u32,
    ) -> ControlFlow<()> {
        for slot in slots {
            // SAFETY: passed on to the caller. A table is reclaimed as its entry is emptied.
            unsafe {
                if level == 0 {
                    self.release(slot);
                } else if let Some(below) = self.table_below(slot) {
                    self.free_below(cpu, below, level - 1)?;
                    let table = self.pool.reclaim_table(address_of(slot.swap(0, Release)));
                    self.pool.free_table(table);
                    if cpu.tick_elapsed() {
                        return ControlFlow::Break(());
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Whether `test` holds for the physical address of any mapped page of the pool.
    pub fn any_pool_page(&self, test: impl Fn(Gpa) -> bool) -> bool {
        let is_match = |slot: &AtomicU64| {
            let address = address_of(slot.load(Acquire));
            self.pool.number_at(address).is_some() && test(address)
        };
        let visit = |slots: &[AtomicU64]| match slots.iter().any(is_match) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        self.each_table(UserRange::ALL, visit).is_break()
    }
}

/// Whether `new` differs from `old` only by allowing more, which needs no flush.
fn is_widening(old: u64, new: u64) -> bool {
    let (write, no_execute) = (Flags::WRITABLE.bits(), Flags::NO_EXECUTE.bits());
    (old | new & write) & !(!new & no_execute) == new
}

//! Shadow page tables: all that an enclave can reach.
//!
//! The tables are pages of the EPC, and live as long as their space, so readers need no lock.
//! Each entry that names a guest frame holds a pin on it. Unmapping first clears only the
//! present bit; the entry and its pin go once no TLB can hold it.

use core::ops::{ControlFlow, Range};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use sgx_protocol::platform::{Access, Frame, MapError, OutOfEpc, Unfinished};
use snp::PAGE_SIZE;
use spin::mutex::SpinMutex;
use svsm_core::frames::{Frames, Role};
use svsm_core::image::ADDRESS_LIMIT;
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::{Epc, Vcpu};

const LOWER_HALF: Range<u64> = 0..1 << 47;
const ROOT_LEVEL: u32 = 3;
/// Every entry has these. With A and D preset, the processor never writes to a table.
const USER: Flags = (Flags::PRESENT.union(Flags::USER_ACCESSIBLE))
    .union(Flags::ACCESSED)
    .union(Flags::DIRTY);

type Table = [AtomicU64; 512];

/// The bytes that one entry maps at a level.
#[inline(always)]
const fn span(level: u32) -> u64 {
    1 << (12 + 9 * level)
}

fn flags_of(entry: u64) -> Flags {
    Flags::from_bits_retain(entry)
}

fn address_of(entry: u64) -> u64 {
    entry & (ADDRESS_LIMIT - PAGE_SIZE)
}

#[inline(always)]
fn slot_of(table: &Table, linear: u64, level: u32) -> &AtomicU64 {
    &table[(linear / span(level)) as usize % table.len()]
}

/// What all spaces are made of.
pub struct Shared {
    /// The pool of their tables, and of the pages that they map inside an enclave.
    pub epc: Epc,
    /// The record of the frames that they map outside.
    pub frames: Frames<'static>,
    /// The C-bit, which makes a mapping private.
    pub c_bit: u64,
    /// The last entry of each root: what a trap needs of the monitor.
    pub monitor_entry: u64,
}

/// One set of tables.
pub struct Space {
    root: u64,
    shared: &'static Shared,
    /// Held to change an entry. A vCPU that is in ring 3 never needs it to leave.
    writer: SpinMutex<()>,
}

impl Space {
    /// Makes tables that map nothing for ring 3.
    pub fn new(shared: &'static Shared) -> Result<Self, OutOfEpc> {
        let space = Self {
            root: shared.epc.address(shared.epc.allocate()?),
            shared,
            writer: SpinMutex::new(()),
        };
        space.table(space.root)[511].store(shared.monitor_entry, Release);
        Ok(space)
    }

    /// The physical address of the root table.
    pub fn root(&self) -> u64 {
        self.root
    }

    /// Finds the table at the address in the root, or in an entry above the last level.
    #[inline(always)]
    fn tables<'a>(&'a self) -> impl Fn(u64) -> &'a Table {
        let origin = self.shared.epc.origin;
        // SAFETY: such a page was allocated from the EPC as a table, and only `destroy` frees it.
        move |address| unsafe { &*origin.wrapping_add(address as usize).cast() }
    }

    fn table(&self, entry: u64) -> &Table {
        self.tables()(address_of(entry))
    }

    fn private(&self, address: u64, flags: Flags) -> u64 {
        address | self.shared.c_bit | flags.bits()
    }

    /// Walks to the last-level entry, and asks `missing` for each table that is not there.
    #[inline(always)]
    fn walk<E>(
        &self,
        linear: u64,
        missing: impl Fn(&AtomicU64) -> Result<u64, E>,
    ) -> Result<&AtomicU64, E> {
        let table_at = self.tables();
        let mut slot = slot_of(table_at(self.root), linear, ROOT_LEVEL);
        for level in (0..ROOT_LEVEL).rev() {
            let entry = match slot.load(Acquire) {
                0 => missing(slot)?,
                entry => entry,
            };
            slot = slot_of(table_at(address_of(entry)), linear, level);
        }
        Ok(slot)
    }

    /// The last-level entry of a page that is present.
    #[inline(always)]
    fn entry(&self, linear: u64) -> Option<u64> {
        if !LOWER_HALF.contains(&linear) {
            return None;
        }
        let entry = self.walk(linear, |_| Err(())).ok()?.load(Acquire);
        flags_of(entry).contains(Flags::PRESENT).then_some(entry)
    }

    /// Looks up a page.
    #[inline(always)]
    pub fn translate(&self, linear: u64) -> Option<(Frame, Access)> {
        let entry = self.entry(linear)?;
        let (address, flags) = (address_of(entry), flags_of(entry));
        let access = Access {
            write: flags.contains(Flags::WRITABLE),
            execute: !flags.contains(Flags::NO_EXECUTE),
        };
        Some(match self.shared.epc.page_at(address) {
            Some(page) => (Frame::Epc(page), access),
            None => (Frame::Guest(address), access),
        })
    }

    /// Whether one executable page holds `code` at `linear`. Unless the caller keeps that page from
    /// being freed, the answer may be about its next content.
    #[inline(always)]
    pub fn is_code(&self, linear: u64, code: [u8; 3]) -> bool {
        let offset = linear % PAGE_SIZE;
        let Some(entry) = self.entry(linear) else {
            return false;
        };
        if flags_of(entry).contains(Flags::NO_EXECUTE) || offset > PAGE_SIZE - 3 {
            return false;
        }
        let at = (self.shared.epc.origin).wrapping_add((address_of(entry) | offset) as usize);
        // SAFETY: `map` makes only pages of the EPC executable, and the bytes lie within one.
        let byte = |index| unsafe { at.add(index).read_volatile() };
        byte(0) == code[0] && byte(1) == code[1] && byte(2) == code[2]
    }

    /// Maps a page, or widens its mapping.
    pub fn map(&self, linear: u64, frame: Frame, access: Access) -> Result<(), MapError> {
        assert!(LOWER_HALF.contains(&linear));
        let (address, pin) = match frame {
            Frame::Epc(page) => (self.shared.epc.address(page), None),
            Frame::Guest(address) => {
                let pin = self
                    .shared
                    .frames
                    .pin(address, &[Role::Guest])
                    .ok_or(MapError::NotGuestMemory)?;
                (address_of(address), Some(pin))
            }
        };
        let mut flags = USER;
        flags.set(Flags::WRITABLE, access.write);
        flags.set(Flags::NO_EXECUTE, !access.execute || pin.is_some());
        let new = self.private(address, flags);

        let _writer = self.writer.lock();
        let slot = self.walk(linear, |slot| {
            let table = self.shared.epc.address(
                self.shared
                    .epc
                    .allocate()
                    .map_err(|OutOfEpc| MapError::OutOfEpc)?,
            );
            slot.store(self.private(table, USER | Flags::WRITABLE), Release);
            Ok(table)
        })?;
        match slot.load(Acquire) {
            0 => pin.into_iter().for_each(|pin| pin.keep()),
            old if is_widening(old, new) => {}
            _ => return Err(MapError::Occupied),
        }
        slot.store(new, Release);
        Ok(())
    }

    /// Calls `visit` with the entries, in one last-level table after another, that map `range`.
    fn each_table<B>(
        &self,
        table: &Table,
        level: u32,
        range: Range<u64>,
        visit: &mut impl FnMut(&[AtomicU64]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let first = range.start / span(level);
        let slots =
            &table[first as usize % 512..][..(range.end.div_ceil(span(level)) - first) as usize];
        if level == 0 {
            return visit(slots);
        }
        for (start, slot) in (first..).map(|index| index * span(level)).zip(slots) {
            let entry = slot.load(Acquire);
            if entry != 0 {
                let part = range.start.max(start)..range.end.min(start + span(level));
                self.each_table(self.table(entry), level - 1, part, visit)?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Empties a last-level entry that no TLB holds.
    fn release(&self, slot: &AtomicU64) {
        let entry = slot.swap(0, Release);
        if entry != 0 && self.shared.epc.page_at(address_of(entry)).is_none() {
            self.shared.frames.unpin(address_of(entry));
        }
    }

    /// Unmaps pages. Each attempt empties at least one table, unless another vCPU is stuck.
    pub fn unmap(&self, cpu: &mut impl Vcpu, range: Range<u64>) -> Result<(), Unfinished> {
        let range = range.start..range.end.min(LOWER_HALF.end);
        if range.is_empty() {
            return Ok(());
        }
        let _writer = self.writer.lock();
        let mut worked = false;
        let outcome = self.each_table(self.table(self.root), ROOT_LEVEL, range, &mut |slots| {
            let used = || slots.iter().filter(|slot| slot.load(Acquire) != 0);
            if used().next().is_none() {
                return ControlFlow::Continue(());
            }
            if core::mem::replace(&mut worked, true) && cpu.tick_elapsed() {
                return ControlFlow::Break(Unfinished);
            }
            used().for_each(|slot| _ = slot.fetch_and(!Flags::PRESENT.bits(), Release));
            if !cpu.flush_user(self.root) {
                return ControlFlow::Break(Unfinished);
            }
            used().for_each(|slot| self.release(slot));
            ControlFlow::Continue(())
        });
        outcome.break_value().map_or(Ok(()), Err)
    }

    /// Frees the tables. Owning the space proves that no vCPU runs on it, so no TLB holds it.
    pub fn destroy(self, cpu: &mut impl Vcpu) -> Result<(), Self> {
        let lower_half = &self.table(self.root)[..256];
        if self.free_below(cpu, lower_half, ROOT_LEVEL).is_break() {
            return Err(self);
        }
        self.free_table(self.root);
        Ok(())
    }

    fn free_below(&self, cpu: &mut impl Vcpu, slots: &[AtomicU64], level: u32) -> ControlFlow<()> {
        for slot in slots.iter().filter(|slot| slot.load(Acquire) != 0) {
            if level == 0 {
                self.release(slot);
                continue;
            }
            self.free_below(cpu, self.table(slot.load(Acquire)), level - 1)?;
            self.free_table(slot.swap(0, Release));
            if cpu.tick_elapsed() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn free_table(&self, entry: u64) {
        let epc = &self.shared.epc;
        epc.release(
            epc.page_at(address_of(entry))
                .expect("tables are in the EPC"),
        );
    }

    /// Whether `test` holds for the physical address of any mapped page of the EPC.
    pub fn any_epc_page(&self, test: impl Fn(u64) -> bool) -> bool {
        let is_match = |slot: &AtomicU64| {
            let address = address_of(slot.load(Acquire));
            self.shared.epc.page_at(address).is_some() && test(address)
        };
        let mut visit = |slots: &[AtomicU64]| match slots.iter().any(is_match) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        self.each_table(self.table(self.root), ROOT_LEVEL, LOWER_HALF, &mut visit)
            .is_break()
    }
}

/// Whether `new` differs from `old` only by allowing more, which needs no flush.
fn is_widening(old: u64, new: u64) -> bool {
    let (write, no_execute) = (Flags::WRITABLE.bits(), Flags::NO_EXECUTE.bits());
    (old | new & write) & !(!new & no_execute) == new
}

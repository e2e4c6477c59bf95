//! Request blocks and lists in guest memory. Each block or entry is copied once and only the copy
//! is used, so the guest cannot change a value after it has been checked.

use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use crate::address::{Gpa, page_parts};
use crate::services::{GuestMemory, NotGuestMemory, Tick, Unfinished};

/// The monitor's copy of a structure in guest memory.
pub struct Block<T> {
    address: Gpa,
    /// The copy, which the guest cannot change.
    pub value: T,
}

impl<T: FromBytes + IntoBytes + Immutable> Block<T> {
    /// Copies a structure that is aligned to `alignment` and lies within one page.
    pub fn read(
        memory: &impl GuestMemory,
        address: Gpa,
        alignment: u64,
    ) -> Result<Self, NotGuestMemory> {
        if !address.is_aligned(alignment) || size_of::<T>() > address.room_in_page() {
            return Err(NotGuestMemory);
        }
        let value = memory.read_value(address)?;
        Ok(Self { address, value })
    }

    /// Writes the whole copy back.
    pub fn write_back(&self, memory: &impl GuestMemory) -> Result<(), NotGuestMemory> {
        memory.write_guest(self.address, self.value.as_bytes())
    }

    /// Writes `answer` over the field at `offset` of the guest's structure.
    pub fn write_field<F: IntoBytes + Immutable>(
        &self,
        memory: &impl GuestMemory,
        offset: usize,
        answer: &F,
    ) -> Result<(), NotGuestMemory> {
        assert!(offset + size_of::<F>() <= size_of::<T>());
        memory.write_guest(self.address + offset as u64, answer.as_bytes())
    }
}

/// Copies from physically contiguous memory that may span several pages.
pub fn read_across_pages(
    memory: &impl GuestMemory,
    address: Gpa,
    into: &mut [u8],
) -> Result<(), NotGuestMemory> {
    page_parts(address.0, into.len())
        .try_for_each(|(at, part)| memory.read_guest(Gpa(at), &mut into[part]))
}

/// Reserved bytes, which must be zero. Parsing a structure with a field of this type fails if they
/// are not, so a handler cannot forget the check.
#[derive(Clone, Copy, TryFromBytes)]
#[repr(transparent)]
pub struct Reserved<const BYTES: usize>([Zero; BYTES]);

#[derive(Clone, Copy, TryFromBytes)]
#[repr(u8)]
enum Zero {
    #[expect(dead_code, reason = "only parsing makes one")]
    Zero = 0,
}

/// A list that a call works through, and that a further call continues if the tick comes first.
pub struct Batch<'a> {
    /// The address of the first entry. The list is physically contiguous, and aligned to the size
    /// of an entry.
    pub list: Gpa,
    /// The number of entries.
    pub count: u32,
    /// The index of the first entry that is not done. The guest keeps it between calls.
    pub done: &'a mut u32,
}

impl Batch<'_> {
    /// Runs `step` on each entry that is not done yet, with its index, and stops at the first
    /// error. At the tick it stops with [`Unfinished`]. It checks the tick only after an entry, so
    /// that a repeated call always makes progress.
    pub fn for_each<M, T, E>(
        self,
        monitor: &M,
        cpu: &mut M::Cpu,
        mut step: impl FnMut(&mut M::Cpu, u32, Block<T>) -> Result<(), E>,
    ) -> Result<(), E>
    where
        M: GuestMemory + Tick,
        T: FromBytes + IntoBytes + Immutable,
        E: From<NotGuestMemory> + From<Unfinished>,
    {
        const { assert!(size_of::<T>().is_power_of_two()) };
        let stride = size_of::<T>() as u64;
        for index in *self.done..self.count {
            let address = self.list.checked_add(u64::from(index) * stride);
            let entry = Block::read(monitor, address.ok_or(NotGuestMemory)?, stride)?;
            step(cpu, index, entry)?;
            *self.done += 1;
            if *self.done < self.count && monitor.tick_elapsed(cpu) {
                return Err(Unfinished.into());
            }
        }
        Ok(())
    }
}

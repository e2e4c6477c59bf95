//! Fixed tables whose entries are named by handles that are never reused.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::error::{Error, Result};

/// A slot's index in the low 16 bits, under a serial number that starts at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub u64);

impl Handle {
    pub fn index(self) -> u16 {
        self.0 as u16
    }
}

/// States of a slot besides holding a handle. Their serial number is 0.
const FREE: u64 = 0;
const CLAIMED: u64 = 1;

const ONE_SERIAL: u64 = 1 << u16::BITS;

#[derive(Default)]
pub struct Slot<T> {
    handle: AtomicU64,
    pub value: T,
}

impl<T> Slot<T> {
    /// Whether the slot still belongs to `handle`. The answer stays true only
    /// under the lock that [`Slot::release`] is called with.
    pub fn check(&self, handle: Handle) -> Result {
        let live = handle.0 >= ONE_SERIAL && self.handle.load(Acquire) == handle.0;
        live.then_some(()).ok_or(Error::BadHandle)
    }

    pub fn release(&self) {
        self.handle.store(FREE, Release);
    }
}

pub struct Table<T> {
    slots: Box<[Slot<T>]>,
    next_serial: AtomicU64,
}

impl<T: Default> Table<T> {
    pub fn new(capacity: u16) -> Self {
        Self {
            slots: (0..capacity).map(|_| Slot::default()).collect(),
            next_serial: AtomicU64::new(1),
        }
    }

    pub fn heap_bytes(capacity: u16) -> usize {
        usize::from(capacity) * size_of::<Slot<T>>()
    }

    /// Claims a slot and lets `fill` set it up. Nobody can find it until then.
    pub fn insert(&self, fill: impl FnOnce(Handle, &T) -> Result) -> Result<Handle> {
        let serial = self.next_serial.fetch_add(1, Relaxed);
        let serial = serial.checked_mul(ONE_SERIAL).ok_or(Error::OutOfHandles)?;
        let claim = |slot: &Slot<T>| {
            let claimed = slot
                .handle
                .compare_exchange(FREE, CLAIMED, Acquire, Relaxed);
            claimed.is_ok()
        };
        let index = self
            .slots
            .iter()
            .position(claim)
            .ok_or(Error::OutOfHandles)?;
        let (slot, handle) = (&self.slots[index], Handle(serial | index as u64));
        fill(handle, &slot.value).inspect_err(|_| slot.release())?;
        slot.handle.store(handle.0, Release);
        Ok(handle)
    }

    /// Finds a slot. Unless something keeps it alive, lock it and check it again.
    pub fn get(&self, handle: Handle) -> Result<&Slot<T>> {
        let slot = self
            .slots
            .get(usize::from(handle.index()))
            .ok_or(Error::BadHandle)?;
        slot.check(handle).map(|()| slot)
    }

    /// The slot that a handle with this index named.
    pub fn at(&self, index: u16) -> &T {
        &self.slots[usize::from(index)].value
    }

    pub fn capacity(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn live(&self) -> u32 {
        let taken = |slot: &&Slot<T>| slot.handle.load(Relaxed) != FREE;
        self.slots.iter().filter(taken).count() as u32
    }
}

/// A set of slots among the first `64 * WORDS`.
pub struct SlotSet<const WORDS: usize>([AtomicU64; WORDS]);

impl<const WORDS: usize> Default for SlotSet<WORDS> {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; WORDS])
    }
}

impl<const WORDS: usize> SlotSet<WORDS> {
    fn bit(&self, handle: Handle) -> (&AtomicU64, u64) {
        let index = usize::from(handle.index());
        (&self.0[index / 64], 1 << (index % 64))
    }

    pub fn insert(&self, handle: Handle) {
        let (word, bit) = self.bit(handle);
        word.fetch_or(bit, Release);
    }

    pub fn remove(&self, handle: Handle) {
        let (word, bit) = self.bit(handle);
        word.fetch_and(!bit, Release);
    }

    /// The slots' indices.
    pub fn iter(&self) -> impl Iterator<Item = u16> {
        (0..).step_by(64).zip(&self.0).flat_map(|(first, word)| {
            let mut rest = word.load(Acquire);
            core::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros() as u16)?;
                rest &= rest - 1;
                Some(first + bit)
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

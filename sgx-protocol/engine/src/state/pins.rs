//! The two atomic words of an EPCM entry, with which threads use a page without a lock.
//!
//! A thread counts its pin and then reads the entry. A leaf writes the entry, and ETRACK then reads
//! the count. All four accesses are sequentially consistent, so either the pin fails or ETRACK
//! sees it.

use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Above any count of pins, of which a vCPU holds a handful.
const EXCLUSIVE: u32 = 1 << 30;

#[derive(Default)]
pub struct PinnedEntry {
    entry: AtomicU64,
    pins: AtomicU32,
}

impl PinnedEntry {
    pub fn load(&self) -> u64 {
        self.entry.load(SeqCst)
    }

    pub fn store(&self, entry: u64) {
        self.entry.store(entry, SeqCst);
    }

    /// Pins the entry if it is one that `is_wanted`.
    pub fn pin(&self, is_wanted: impl FnOnce(u64) -> bool) -> Option<Count<'_>> {
        self.pins.fetch_add(1, SeqCst);
        let count = Count {
            pins: &self.pins,
            share: 1,
        };
        is_wanted(self.load()).then_some(count)
    }

    pub fn is_pinned(&self) -> bool {
        self.pins.load(SeqCst) != 0
    }
}

/// One pin's part of the count.
pub struct Count<'a> {
    pins: &'a AtomicU32,
    share: u32,
}

impl Count<'_> {
    /// Makes this the entry's one exclusive pin, unless it has another. Ordinary pins go on.
    pub fn make_exclusive(mut self) -> Option<Self> {
        if self.pins.fetch_or(EXCLUSIVE, Acquire) & EXCLUSIVE != 0 {
            return None;
        }
        self.share |= EXCLUSIVE;
        Some(self)
    }
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        self.pins.fetch_sub(self.share, Release);
    }
}

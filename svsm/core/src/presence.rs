//! Which vCPUs are in ring 3, and on which tables: the ground for taking a mapping away.
//!
//! Each entry and each exit writes CR3, which flushes the TLB. So only a vCPU that is in ring 3
//! right now can hold a stale mapping, and its next exit ends that. Exits are seen here, in private
//! memory, so nothing rests on the host's delivering an IPI.

use core::hint::spin_loop;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};

use crate::image::MAX_CPUS;

/// What one vCPU publishes. Only that vCPU writes it.
#[repr(align(64))]
struct Record {
    /// The root of the tables that it runs on, or zero.
    root: AtomicU64,
    exits: AtomicU64,
    apic_id: AtomicU32,
}

/// The records of all vCPUs.
pub struct Presence {
    records: [Record; MAX_CPUS],
    /// No vCPU from this index on has been in ring 3.
    end: AtomicUsize,
}

/// A vCPU's time on one set of tables.
pub struct Stay<'a>(&'a Record);

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        let Record { root, exits, .. } = self.0;
        root.store(0, Release);
        exits.store(exits.load(Relaxed).wrapping_add(1), Release);
    }
}

/// A vCPU that waits for others.
pub trait Waiter {
    /// Asks the host to make another vCPU leave ring 3. It may not.
    fn nudge(&mut self, apic_id: u32);
    /// Whether to stop waiting: a host need not run the other vCPUs.
    fn gives_up(&mut self) -> bool;
}

impl Default for Presence {
    fn default() -> Self {
        Self::new()
    }
}

impl Presence {
    /// No vCPU has been in ring 3.
    pub const fn new() -> Self {
        Self {
            records: [const {
                Record {
                    root: AtomicU64::new(0),
                    exits: AtomicU64::new(0),
                    apic_id: AtomicU32::new(0),
                }
            }; _],
            end: AtomicUsize::new(0),
        }
    }

    /// Makes a vCPU known. It must come before that vCPU's first [`Self::stay`].
    pub fn announce(&self, index: usize, apic_id: u32) {
        self.records[index].apic_id.store(apic_id, SeqCst);
        self.end.fetch_max(index + 1, SeqCst);
    }

    /// Begins a stay, during which the vCPU may write `root` to CR3, and must then write something
    /// else. No frame that it finds in those tables is taken away before the stay ends.
    #[must_use]
    pub fn stay(&self, index: usize, root: u64) -> Stay<'_> {
        let record = &self.records[index];
        record.root.store(root, SeqCst);
        Stay(record)
    }

    /// Waits until no TLB holds what was removed from the tables at `root` before this call.
    /// Returns false if the waiter gives up first.
    #[must_use]
    pub fn flush(&self, root: u64, waiter: &mut impl Waiter) -> bool {
        // Either a vCPU that enters sees the cleared entries, or this sees that vCPU.
        fence(SeqCst);
        for other in &self.records[..self.end.load(SeqCst)] {
            let exits = other.exits.load(Acquire);
            let is_stale =
                || other.root.load(Acquire) == root && other.exits.load(Acquire) == exits;
            if is_stale() {
                waiter.nudge(other.apic_id.load(Relaxed));
            }
            while is_stale() {
                if waiter.gives_up() {
                    return false;
                }
                spin_loop();
            }
        }
        true
    }
}

//! TLB shootdown for the page tables of ring 3.
//!
//! Each entry to ring 3 and each exit writes CR3, which flushes the TLB. So only a vCPU that is in
//! ring 3 right now can hold a stale mapping, and its next exit ends that. Each vCPU publishes its
//! exits here, in private memory, so nothing rests on the host's delivering an IPI.

use core::hint::spin_loop;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};

use svsm_api::address::Gpa;
use svsm_api::services::Unfinished;

/// What one vCPU publishes. Only that vCPU writes it.
#[derive(Default)]
#[repr(align(64))]
struct Record {
    /// The root of the tables that it runs on, or zero.
    root: AtomicU64,
    /// Tells a vCPU that has left and come back from one that has never left.
    exits: AtomicU64,
    apic_id: AtomicU32,
}

/// Which of at most `CPUS` vCPUs are in ring 3, and on which tables.
pub struct Shootdown<const CPUS: usize> {
    records: [Record; CPUS],
    /// No vCPU from this index on has been in ring 3.
    end: AtomicUsize,
}

/// A vCPU's time on one set of tables.
pub struct Active<'a>(&'a Record);

impl Drop for Active<'_> {
    fn drop(&mut self) {
        let Record { root, exits, .. } = self.0;
        root.store(0, Release);
        exits.store(exits.load(Relaxed).wrapping_add(1), Release);
    }
}

/// The vCPU that has changed the tables, and waits for the others.
pub trait Initiator {
    /// Asks the host to interrupt another vCPU. The host may not comply.
    fn send_ipi(&mut self, apic_id: u32);
    /// Whether to stop waiting: a host need not run the other vCPUs.
    fn gives_up(&mut self) -> bool;
}

impl<const CPUS: usize> Default for Shootdown<CPUS> {
    fn default() -> Self {
        Self {
            records: core::array::from_fn(|_| Record::default()),
            end: AtomicUsize::new(0),
        }
    }
}

impl<const CPUS: usize> Shootdown<CPUS> {
    /// Makes a vCPU known. It must come before that vCPU's first [`Self::activate`].
    pub fn register(&self, index: usize, apic_id: u32) {
        self.records[index].apic_id.store(apic_id, SeqCst);
        self.end.fetch_max(index + 1, SeqCst);
    }

    /// Lets a vCPU write `root` to CR3. It must write something else before it drops the result,
    /// and until then no frame that it finds in those tables is taken away.
    #[must_use]
    pub fn activate(&self, index: usize, root: Gpa) -> Active<'_> {
        let record = &self.records[index];
        record.root.store(root.0, SeqCst);
        Active(record)
    }

    /// Waits until no TLB holds what was removed from the tables at `root` before this call.
    pub fn flush(&self, root: Gpa, initiator: &mut impl Initiator) -> Result<(), Unfinished> {
        // Either a vCPU that enters sees the cleared entries, or this sees that vCPU.
        fence(SeqCst);
        for other in &self.records[..self.end.load(SeqCst)] {
            let exits = other.exits.load(Acquire);
            let is_stale =
                || other.root.load(Acquire) == root.0 && other.exits.load(Acquire) == exits;
            if is_stale() {
                initiator.send_ipi(other.apic_id.load(Relaxed));
            }
            while is_stale() {
                if initiator.gives_up() {
                    return Err(Unfinished);
                }
                spin_loop();
            }
        }
        Ok(())
    }
}

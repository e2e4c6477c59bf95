//! One record per frame: its role, and how many users rely on that role.
//!
//! The RMP cannot do this job. It does not restrain an enclave, which runs at VMPL0, and it
//! lets a host hand the guest a second valid page for an address that is validated twice.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use snp::PAGE_SIZE;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Not RAM.
    Absent,
    /// RAM that the guest may have validated.
    Unvalidated,
    /// Ordinary memory of the guest. Each mapping by an enclave pins it.
    Guest,
    /// Guest memory through which a vCPU calls the monitor. No enclave may map it.
    CallingArea,
    /// A vCPU's state. Only the monitor may write it.
    Vmsa,
    /// Between two roles, and held by one call.
    Changing,
    /// A page that lost its validation behind the monitor's back. The host may still hold the
    /// valid one, so this address is never validated again.
    Lost,
    /// The monitor's own.
    Monitor,
    /// A page of the EPC.
    Epc,
}

const ROLES: [Role; 9] = {
    use Role::*;
    [
        Absent,
        Unvalidated,
        Guest,
        CallingArea,
        Vmsa,
        Changing,
        Lost,
        Monitor,
        Epc,
    ]
};
const PINS: u32 = (1 << 28) - 1;

const fn record(role: Role) -> u32 {
    (role as u32) << PINS.count_ones()
}

const fn role_of(record: u32) -> Role {
    ROLES[(record >> PINS.count_ones()) as usize]
}

/// The records of all frames from address zero. Any beyond them is [`Role::Absent`].
#[derive(Clone, Copy)]
pub struct Frames<'a>(&'a [AtomicU32]);

impl<'a> Frames<'a> {
    /// The size of the records for memory that ends at `end`.
    pub const fn size_for(end: u64) -> u64 {
        end.div_ceil(PAGE_SIZE) * size_of::<AtomicU32>() as u64
    }

    /// Uses zeroed storage, in which every frame is absent.
    pub fn new(records: &'a [AtomicU32]) -> Self {
        Self(records)
    }

    fn records(self, range: Range<u64>) -> Option<&'a [AtomicU32]> {
        self.0
            .get((range.start / PAGE_SIZE) as usize..range.end.div_ceil(PAGE_SIZE) as usize)
    }

    fn at(self, address: u64) -> Option<&'a AtomicU32> {
        self.0.get((address / PAGE_SIZE) as usize)
    }

    /// Gives frames their first role, before the guest runs.
    ///
    /// # Panics
    /// If the range lies beyond the records.
    pub fn assign(self, range: Range<u64>, role: Role) {
        set(
            self.records(range).expect("the records cover all memory"),
            role,
        );
    }

    /// The present role of the frame that holds `address`.
    pub fn role(self, address: u64) -> Role {
        self.at(address)
            .map_or(Role::Absent, |record| role_of(record.load(Acquire)))
    }

    /// Pins the frame that holds `address`, if it has one of these roles.
    #[inline(always)]
    pub fn pin(self, address: u64, roles: &[Role]) -> Option<Pin<'a>> {
        let slot = self.at(address)?;
        // Each role's records are a range, of which the last has no room for another pin.
        let has_room = |old: u32, role| old.wrapping_sub(record(role)) < PINS;
        let pinned = |old| (roles.iter().any(|&role| has_room(old, role))).then(|| old + 1);
        (slot.fetch_update(AcqRel, Acquire, pinned))
            .ok()
            .map(|_| Pin(slot))
    }

    /// Ends a pin that was [kept](Pin::keep).
    pub fn unpin(self, address: u64) {
        drop(self.at(address).map(Pin));
    }

    /// Takes whole frames for a change of role. All must be unpinned and have the role `from`;
    /// otherwise this returns the role of the first that does not qualify.
    pub fn claim(self, address: u64, size: u64, from: Role) -> Result<Claim<'a>, Role> {
        let records = address
            .checked_add(size)
            .and_then(|end| self.records(address..end));
        let records = records.ok_or(Role::Absent)?;
        for (taken, next) in records.iter().enumerate() {
            if let Err(found) =
                next.compare_exchange(record(from), record(Role::Changing), AcqRel, Acquire)
            {
                set(&records[..taken], from);
                return Err(role_of(found));
            }
        }
        Ok(Claim {
            records,
            outcome: from,
        })
    }

    /// Makes a calling area ordinary memory again. Its pins are copies, which may go on.
    pub fn release_calling_area(self, address: u64) {
        let released =
            |old| (role_of(old) == Role::CallingArea).then_some(record(Role::Guest) | old & PINS);
        _ = self
            .at(address)
            .map(|record| record.fetch_update(AcqRel, Acquire, released));
    }
}

fn set(records: &[AtomicU32], role: Role) {
    records
        .iter()
        .for_each(|slot| slot.store(record(role), Release));
}

/// While this exists, the frame cannot be claimed.
pub struct Pin<'a>(&'a AtomicU32);

impl Pin<'_> {
    /// Leaves the frame pinned until [`Frames::unpin`].
    pub fn keep(self) {
        core::mem::forget(self);
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        let old = self.0.fetch_sub(1, Release);
        assert!(
            old & PINS != 0,
            "a frame was unpinned more often than pinned"
        );
    }
}

/// Sole use of some frames. Unless it is settled, they get their old role back.
pub struct Claim<'a> {
    records: &'a [AtomicU32],
    outcome: Role,
}

impl Claim<'_> {
    /// Gives the frames their new role.
    pub fn settle(mut self, role: Role) {
        self.outcome = role;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        set(self.records, self.outcome);
    }
}

//! One record per frame: its role, and how many users rely on that role.
//!
//! The RMP cannot do this job. It does not restrain code in ring 3 of VMPL0, and it lets a host
//! hand the guest a second valid page for an address that is validated twice.
//!
//! A user pins a frame, and a change of role claims it; each excludes the other. Both acquire the
//! record and release it at their end, so whatever one does to the frame precedes the next.

use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use snp::PAGE_SIZE;
use svsm_api::address::Gpa;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Not RAM.
    Absent,
    /// RAM that the guest may have validated.
    Unvalidated,
    /// Ordinary memory of the guest. Each mapping into ring 3 pins it.
    Guest,
    /// Guest memory through which a vCPU calls the monitor. Ring 3 may not map it.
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
    /// A page of the pool for ring 3. Each mapping into ring 3 pins it.
    Pool,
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
        Pool,
    ]
};
const PINS: u32 = (1 << 28) - 1;

const fn record(role: Role) -> u32 {
    (role as u32) << PINS.count_ones()
}

const fn role_of(record: u32) -> Role {
    ROLES[(record >> PINS.count_ones()) as usize]
}

/// The records before anything relies on them. Only now can a role be set at will.
pub struct FramesBuilder<'a>(Frames<'a>);

impl<'a> FramesBuilder<'a> {
    /// Takes the storage for good, and makes every frame absent.
    pub fn new(records: &'a mut [AtomicU32]) -> Self {
        set(records, Role::Absent);
        Self(Frames(records))
    }

    /// Gives frames their first role.
    ///
    /// # Panics
    /// If the range lies beyond the records.
    #[must_use]
    pub fn assign(self, range: Range<u64>, role: Role) -> Self {
        let records = self.0.records(range);
        set(records.expect("the records cover all memory"), role);
        self
    }

    /// From here on, only this crate's checks change a role.
    pub fn finish(self) -> Frames<'a> {
        self.0
    }
}

/// The records of all frames from address zero. Any beyond them is [`Role::Absent`].
#[derive(Clone, Copy)]
pub struct Frames<'a>(&'a [AtomicU32]);

impl<'a> Frames<'a> {
    /// The size of the records for memory that ends at `end`.
    pub const fn size_for(end: u64) -> u64 {
        end.div_ceil(PAGE_SIZE) * size_of::<AtomicU32>() as u64
    }

    fn records(self, range: Range<u64>) -> Option<&'a [AtomicU32]> {
        self.0
            .get((range.start / PAGE_SIZE) as usize..range.end.div_ceil(PAGE_SIZE) as usize)
    }

    fn at(self, address: Gpa) -> Option<&'a AtomicU32> {
        self.0.get((address.0 / PAGE_SIZE) as usize)
    }

    /// The present role of the frame that holds `address`.
    pub fn role(self, address: Gpa) -> Role {
        self.at(address)
            .map_or(Role::Absent, |record| role_of(record.load(Acquire)))
    }

    /// Whether anything relies on the role of the frame that holds `address`.
    pub fn is_pinned(self, address: Gpa) -> bool {
        self.at(address)
            .is_some_and(|record| record.load(Acquire) & PINS != 0)
    }

    /// Pins the frame that holds `address`, if it has one of these roles.
    pub fn pin(self, address: Gpa, roles: &[Role]) -> Option<Pin<'a>> {
        // The end of a claim would overwrite the count.
        assert!(!roles.contains(&Role::Changing));
        let slot = self.at(address)?;
        let pinned = |old| (roles.contains(&role_of(old)) && old & PINS < PINS).then(|| old + 1);
        slot.fetch_update(Acquire, Relaxed, pinned).ok()?;
        Some(Pin(slot))
    }

    /// Ends a pin that was [kept](Pin::keep).
    ///
    /// # Safety
    /// The caller must have kept a pin on this frame, must end it only once, and may no longer
    /// reach the frame afterwards, not even through a TLB.
    #[expect(unsafe_code, reason = "ending another's pin would undo its protection")]
    pub unsafe fn unpin(self, address: Gpa) {
        drop(self.at(address).map(Pin));
    }

    /// Takes whole frames for a change of role. All must be unpinned and have the role `from`;
    /// otherwise this returns the role of the first that does not qualify.
    pub(crate) fn claim(self, address: Gpa, size: u64, from: Role) -> Result<Claim<'a>, Role> {
        let records = address
            .checked_add(size)
            .and_then(|end| self.records(address.0..end.0));
        let records = records.ok_or(Role::Absent)?;
        for (taken, next) in records.iter().enumerate() {
            if let Err(found) =
                next.compare_exchange(record(from), record(Role::Changing), Acquire, Relaxed)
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
    pub(crate) fn release_calling_area(self, address: Gpa) {
        let released =
            |old| (role_of(old) == Role::CallingArea).then_some(record(Role::Guest) | old & PINS);
        _ = self
            .at(address)
            .map(|record| record.fetch_update(Release, Relaxed, released));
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
pub(crate) struct Claim<'a> {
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

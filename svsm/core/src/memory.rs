//! The guest's memory: copies to and from it, and the validation of its pages. Each operation
//! checks the frame record first.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, fence};

use snp::LARGE_PAGE_SIZE;
use snp::rmp::{Adjustment, Failure, PageSize, Permissions, VMPL_COUNT};
use snp::svsm::{Error, PvalidateEntry};
use svsm_api::address::Gpa;
use svsm_api::services::{GuestMemory, LogMemory, NotGuestMemory};

use crate::frames::{Claim, Frames, Pin, Role};
use crate::hardware::{Gone, Hardware, RmpError};

/// The VMPL at which OVMF and Linux run.
pub(crate) const GUEST_VMPL: u8 = 2;

/// The roles of memory that the guest can write itself.
pub(crate) const WRITABLE: [Role; 2] = [Role::Guest, Role::CallingArea];

/// What the guest may do with that memory once its kernel is locked.
pub(crate) const DATA: Permissions = Permissions::all().difference(Permissions::SUPERVISOR_EXECUTE);

/// The error for a failed claim of a frame that should have had the role `wanted`. A frame that has
/// that role but is pinned, or that another call has claimed, is reported as in use.
fn refusal(found: Role, wanted: Role) -> Error {
    if found == wanted || found == Role::Changing {
        Failure::IN_USE.into()
    } else {
        Error::INVALID_ADDRESS
    }
}

/// Access to the guest's memory, with the frame record's checks in front of the [`Hardware`].
pub struct Memory<'a, H> {
    frames: Frames<'a>,
    pub(crate) hardware: H,
    grants_only_data: AtomicBool,
}

impl<H: Hardware> GuestMemory for Memory<'_, H> {
    fn read_guest(&self, address: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.read_if(&WRITABLE, address, into)
    }

    fn write_guest(&self, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.write_if(&WRITABLE, address, from)
    }
}

impl<H: Hardware> LogMemory for Memory<'_, H> {
    fn take_for_log(&self, block: Gpa) -> Result<(), Error> {
        let claim = self.claim(block, PageSize::Large, Role::Guest)?;
        // Small pages work whichever size the host backs the block with.
        let mut pages = block.pages(LARGE_PAGE_SIZE);
        let outcome =
            pages.try_for_each(|page| self.limit(page, PageSize::Small, Permissions::READ));
        // Another vCPU could otherwise go on writing through a stale TLB entry.
        self.hardware.flush_all_tlbs();
        settle(claim, outcome.is_ok(), Role::Log)
    }

    fn write_log(&self, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.write_if(&[Role::Log], address, from)
    }
}

impl<'a, H: Hardware> Memory<'a, H> {
    pub fn new(hardware: H, frames: Frames<'a>) -> Self {
        Self {
            frames,
            hardware,
            grants_only_data: AtomicBool::new(false),
        }
    }

    /// The frame record. Other crates can read roles and pin frames through it, but not change
    /// roles.
    pub fn frames(&self) -> Frames<'a> {
        self.frames
    }

    /// Pins the page that holds a range. This fails if the range crosses a page boundary, or if the
    /// page has none of these roles.
    fn pin_range(
        &self,
        address: Gpa,
        length: usize,
        roles: &[Role],
    ) -> Result<Pin<'a>, NotGuestMemory> {
        if length > address.room_in_page() {
            return Err(NotGuestMemory);
        }
        self.frames.pin(address, roles).ok_or(NotGuestMemory)
    }

    /// Copies from one page, if that has one of these roles.
    #[inline]
    pub(crate) fn read_if(
        &self,
        roles: &[Role],
        address: Gpa,
        into: &mut [u8],
    ) -> Result<(), NotGuestMemory> {
        let _pin = self.pin_range(address, into.len(), roles)?;
        (self.hardware.read(address, into)).map_err(|Gone| NotGuestMemory)
    }

    /// Copies to one page, if that has one of these roles.
    #[inline]
    pub(crate) fn write_if(
        &self,
        roles: &[Role],
        address: Gpa,
        from: &[u8],
    ) -> Result<(), NotGuestMemory> {
        let _pin = self.pin_range(address, from.len(), roles)?;
        (self.hardware.write(address, from)).map_err(|Gone| NotGuestMemory)
    }

    /// Claims one page, which must have the role `from`, for a change of role.
    pub(crate) fn claim(
        &self,
        address: Gpa,
        size: PageSize,
        from: Role,
    ) -> Result<Claim<'a>, Error> {
        if !address.is_aligned(size.bytes()) {
            return Err(Error::INVALID_PARAMETER);
        }
        (self.frames.claim(address, size.bytes(), from)).map_err(|found| refusal(found, from))
    }

    /// Makes [`Self::grant`] give [`DATA`] from now on.
    pub(crate) fn grant_only_data(&self) {
        self.grants_only_data.store(true, Relaxed);
        // This pairs with the fence in `grant`. Either a grant sees the flag, or the caller sees the
        // grant's claim or its outcome in the frame record.
        fence(SeqCst);
    }

    /// Gives the guest a frame that the caller has claimed, with every permission unless the kernel is
    /// locked. If the frame was a VMSA, it becomes an ordinary page.
    pub(crate) fn grant(&self, address: Gpa, size: PageSize) -> Result<(), RmpError> {
        fence(SeqCst);
        let is_locked = self.grants_only_data.load(Relaxed);
        let ordinary = Adjustment {
            vmpl: GUEST_VMPL,
            permissions: if is_locked { DATA } else { Permissions::all() },
            vmsa: false,
        };
        self.hardware.rmpadjust(address, size, ordinary)
    }

    /// Leaves the guest only these permissions on a frame that the caller has claimed, or has pinned
    /// as [`WRITABLE`]. After that it removes all those of VMPL3, since the guest can use RMPADJUST to
    /// pass its permissions on to that VMPL.
    pub(crate) fn limit(
        &self,
        address: Gpa,
        size: PageSize,
        permissions: Permissions,
    ) -> Result<(), RmpError> {
        (GUEST_VMPL..VMPL_COUNT as u8).try_for_each(|vmpl| {
            let permissions = if vmpl == GUEST_VMPL {
                permissions
            } else {
                Permissions::empty()
            };
            let limited = Adjustment {
                vmpl,
                permissions,
                vmsa: false,
            };
            self.hardware.rmpadjust(address, size, limited)
        })
    }

    /// Gives the guest a page outside RAM that the SNP firmware validated at launch. The boot uses
    /// this for OVMF's own pages.
    pub fn adopt(&self, address: Gpa) -> Result<(), Error> {
        let claim = self.claim(address, PageSize::Small, Role::Absent)?;
        self.grant(address, PageSize::Small)?;
        claim.settle(Role::Guest);
        Ok(())
    }

    /// Like [`Self::adopt`], for OVMF's store of variables. OVMF reads that as shared memory, which hands
    /// a valid page to the host. So the guest never gets the right to run it, and it stays
    /// [`Role::Absent`], which no call takes.
    pub fn lend(&self, address: Gpa) -> Result<(), Error> {
        let _claim = self.claim(address, PageSize::Small, Role::Absent)?;
        Ok(self.limit(
            address,
            PageSize::Small,
            Permissions::READ | Permissions::WRITE,
        )?)
    }

    /// Validates or invalidates a page for the guest.
    pub fn pvalidate(&self, entry: PvalidateEntry) -> Result<(), Error> {
        let PvalidateEntry { size, validate, .. } = entry;
        let address = Gpa(entry.address);
        if !address.is_aligned(size.bytes()) {
            return Err(Error::INVALID_PARAMETER);
        }
        let (from, to) = if validate {
            (Role::Unvalidated, Role::Guest)
        } else {
            (Role::Guest, Role::Unvalidated)
        };
        let is_done = |role| role == to || validate && role == Role::CallingArea;
        match self.frames.claim(address, size.bytes(), from) {
            Ok(claim) if validate => self.validate(claim, address, size),
            Ok(claim) => self.invalidate(claim, address, size),
            // The page is already in the requested state. The monitor answers from its own record
            // and does not execute PVALIDATE, because the host could put another page at this
            // address and so make a second validation succeed. It could then swap the two valid
            // pages at will.
            Err(found) if is_done(found) => {
                let mut pages = address.pages(size.bytes());
                if !pages.all(|page| is_done(self.frames.role(page))) {
                    Err(Failure::SIZE_MISMATCH.into())
                } else if entry.ignore_unchanged {
                    Ok(())
                } else {
                    Err(Error::UNCHANGED)
                }
            }
            Err(found) => Err(refusal(found, from)),
        }
    }

    fn validate(&self, claim: Claim, address: Gpa, size: PageSize) -> Result<(), Error> {
        let changed = self.hardware.pvalidate(address, size, true)?;
        // The host may have moved any of the VM's pages to this address, even one that holds the
        // monitor's secrets. So the page is zeroed before the guest gets access.
        let open = || {
            self.hardware.zero(address, size)?;
            self.grant(address, size)
        };
        settle(claim, changed && open().is_ok(), Role::Guest)
    }

    fn invalidate(&self, claim: Claim, address: Gpa, size: PageSize) -> Result<(), Error> {
        match self
            .limit(address, size, Permissions::empty())
            .and_then(|()| self.hardware.pvalidate(address, size, false))
        {
            Err(RmpError::Refused(failure)) => Err(failure.into()),
            outcome => settle(claim, outcome == Ok(true), Role::Unvalidated),
        }
    }
}

/// Ends a claim. The frames get `role` if the hardware agreed with the record. Otherwise they
/// become [`Role::Lost`], and the call fails.
pub(crate) fn settle(claim: Claim, agreed: bool, role: Role) -> Result<(), Error> {
    claim.settle(if agreed { role } else { Role::Lost });
    if agreed {
        Ok(())
    } else {
        Err(Error::INVALID_ADDRESS)
    }
}

//! The guest's memory: checked copies, and validation.

use snp::PAGE_SIZE;
use snp::rmp::{Adjustment, Failure, PageSize, Permissions, VMPL_COUNT};
use snp::svsm::{Error, PvalidateEntry};
use zerocopy::{FromBytes, IntoBytes};

use crate::frames::{Claim, Frames, Pin, Role};
use crate::{GUEST_VMPL, Gone, Hardware, RmpError};

/// The roles of memory that the guest can write itself.
const WRITABLE: [Role; 2] = [Role::Guest, Role::CallingArea];

impl From<Gone> for Error {
    fn from(_: Gone) -> Self {
        Self::INVALID_ADDRESS
    }
}

impl From<Gone> for RmpError {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

impl From<RmpError> for Error {
    fn from(error: RmpError) -> Self {
        match error {
            RmpError::Refused(failure) => failure.into(),
            RmpError::Gone => Self::INVALID_ADDRESS,
        }
    }
}

/// The answer when a frame that should have the role `wanted` could not be claimed.
pub(crate) fn refusal(found: Role, wanted: Role) -> Error {
    if found == wanted || found == Role::Changing {
        Failure::IN_USE.into()
    } else {
        Error::INVALID_ADDRESS
    }
}

/// The machine, behind the frame record.
pub struct GuestMemory<'a, H> {
    /// The record.
    pub frames: Frames<'a>,
    pub(crate) hardware: H,
}

impl<'a, H: Hardware> GuestMemory<'a, H> {
    /// Joins a machine and its record.
    pub fn new(hardware: H, frames: Frames<'a>) -> Self {
        Self { frames, hardware }
    }

    /// Pins the page that holds all of a range, if the guest could write it itself.
    #[inline(always)]
    pub fn pin_range(&self, address: u64, length: usize) -> Result<Pin<'a>, Error> {
        if length as u64 > PAGE_SIZE - address % PAGE_SIZE {
            return Err(Error::INVALID_ADDRESS);
        }
        (self.frames.pin(address, &WRITABLE)).ok_or(Error::INVALID_ADDRESS)
    }

    /// Copies from within one page that the guest could write itself.
    #[inline(always)]
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Error> {
        let _pin = self.pin_range(address, into.len())?;
        Ok(self.hardware.read(address, into)?)
    }

    /// Copies a value from such memory.
    pub fn read_value<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, Error> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Copies to such memory.
    #[inline(always)]
    pub fn write(&self, address: u64, from: &[u8]) -> Result<(), Error> {
        let _pin = self.pin_range(address, from.len())?;
        Ok(self.hardware.write(address, from)?)
    }

    /// Sets the guest's permissions on a frame that the caller holds.
    pub(crate) fn grant(
        &self,
        address: u64,
        size: PageSize,
        permissions: Permissions,
    ) -> Result<(), RmpError> {
        self.hardware.rmpadjust(
            address,
            size,
            Adjustment {
                vmpl: GUEST_VMPL,
                permissions,
                vmsa: false,
            },
        )
    }

    /// Takes a frame that the caller holds from the guest, and from any level that the guest
    /// has lent it to.
    pub(crate) fn revoke(&self, address: u64, size: PageSize) -> Result<(), RmpError> {
        (GUEST_VMPL..VMPL_COUNT as u8).try_for_each(|vmpl| {
            let nothing = Adjustment {
                vmpl,
                permissions: Permissions::empty(),
                vmsa: false,
            };
            self.hardware.rmpadjust(address, size, nothing)
        })
    }

    /// Hands the guest a page that the firmware validated at launch.
    pub fn adopt(&self, address: u64) -> Result<(), Error> {
        let claim = self
            .frames
            .claim(address, PAGE_SIZE, Role::Absent)
            .map_err(|_| Error::INVALID_ADDRESS)?;
        self.grant(address, PageSize::Small, Permissions::all())?;
        claim.settle(Role::Guest);
        Ok(())
    }

    /// Validates or invalidates a page for the guest.
    pub fn pvalidate(&self, entry: PvalidateEntry) -> Result<(), Error> {
        let PvalidateEntry {
            address,
            size,
            validate,
            ignore_unchanged,
        } = entry;
        let (from, to) = if validate {
            (Role::Unvalidated, Role::Guest)
        } else {
            (Role::Guest, Role::Unvalidated)
        };
        let is_done = |role| role == to || validate && role == Role::CallingArea;
        match self.frames.claim(address, size.bytes(), from) {
            Ok(claim) if validate => self.validate(claim, address, size),
            Ok(claim) => self.invalidate(claim, address, size),
            // The record answers without PVALIDATE, which a host could make succeed twice.
            Err(found) if is_done(found) => {
                let mut pages = (address..address + size.bytes()).step_by(PAGE_SIZE as usize);
                if !pages.all(|page| is_done(self.frames.role(page))) {
                    Err(Failure::SIZE_MISMATCH.into())
                } else if ignore_unchanged {
                    Ok(())
                } else {
                    Err(Error::UNCHANGED)
                }
            }
            Err(found) => Err(refusal(found, from)),
        }
    }

    fn validate(&self, claim: Claim, address: u64, size: PageSize) -> Result<(), Error> {
        let changed = self.hardware.pvalidate(address, size, true)?;
        // The host may have moved any page here, a page of the EPC included: zero it first.
        let open = || {
            self.hardware.zero(address, size)?;
            self.grant(address, size, Permissions::all())
        };
        settle(claim, changed && open().is_ok(), Role::Guest)
    }

    fn invalidate(&self, claim: Claim, address: u64, size: PageSize) -> Result<(), Error> {
        match self
            .revoke(address, size)
            .and_then(|()| self.hardware.pvalidate(address, size, false))
        {
            Err(RmpError::Refused(failure)) => Err(failure.into()),
            outcome => settle(claim, outcome == Ok(true), Role::Unvalidated),
        }
    }
}

/// Ends a claim with `role` if the hardware agreed with the record.
fn settle(claim: Claim, agreed: bool, role: Role) -> Result<(), Error> {
    claim.settle(if agreed { role } else { Role::Lost });
    if agreed {
        Ok(())
    } else {
        Err(Error::INVALID_ADDRESS)
    }
}

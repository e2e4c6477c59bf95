//! RAM below the image, which the probe uses as it likes.

use snp::PAGE_SIZE;
use snp::rmp::{Adjustment, PageSize, Permissions};
use svsm_api::address::Gpa;
use svsm_machine::fixup;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A page of it, by number.
#[derive(Clone, Copy)]
pub struct Page(pub u64);

// The functions that are called here ask only that the page is not the image's own memory.
impl Page {
    pub fn address(self) -> u64 {
        (64 << 20) + self.0 * PAGE_SIZE
    }

    pub fn pvalidate(self, size: PageSize, validate: bool) -> Result<bool, impl core::fmt::Debug> {
        // SAFETY: see above.
        unsafe { fixup::pvalidate(Gpa(self.address()), size, validate) }
    }

    pub fn rmpadjust(
        self,
        vmpl: u8,
        permissions: Permissions,
        vmsa: bool,
    ) -> Result<(), impl core::fmt::Debug> {
        // SAFETY: see above.
        unsafe {
            fixup::rmpadjust(
                Gpa(self.address()),
                PageSize::Small,
                Adjustment {
                    vmpl,
                    permissions,
                    vmsa,
                },
            )
        }
    }

    /// Returns `None` after a #VC.
    pub fn read<T: FromBytes + IntoBytes>(self) -> Option<T> {
        let mut value = T::new_zeroed();
        // SAFETY: see above.
        unsafe { fixup::read(Gpa(self.address()), value.as_mut_bytes()) }
            .ok()
            .map(|()| value)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(self, value: &T) {
        // SAFETY: see above.
        unsafe { fixup::write(Gpa(self.address()), value.as_bytes()) }.unwrap();
    }

    /// Validates the page and fills it with `value`, then zeros.
    pub fn create<T: IntoBytes + Immutable + ?Sized>(self, value: &T) -> Self {
        self.pvalidate(PageSize::Small, true).unwrap();
        self.write(&[0u8; PAGE_SIZE as usize]);
        self.write(value);
        self
    }
}

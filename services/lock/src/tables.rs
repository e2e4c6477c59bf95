//! The guest's lists of its code and of its patch sites, and the patches that they allow.
//!
//! The lists stay in the guest's memory, so a lock that is off takes none of the monitor's. They are
//! write-protected along with the code. A list that is unsorted or wrong only misdirects patches
//! within that code, since [`Kernel::write_code`] checks each frame.

use svsm_api::address::{Gpa, page_parts};
use svsm_api::kernel::Kernel;
use svsm_api::protocol::Error;
use svsm_api::request::Block;
use svsm_api::services::GuestMemory;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::NOT_ALLOWED;

/// The size of the header and of every entry, so that none crosses a page boundary.
const ENTRY: u64 = 32;
const INT3: u8 = 0xCC;

/// What precedes the ranges, which precede the sites. Each list is sorted by linear address.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub ranges: u32,
    pub sites: u32,
    pub grace: u32,
}

/// Pages of code that are contiguous both in linear and in physical memory.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Range {
    linear: u64,
    pub start: Gpa,
    pub size: u64,
}

/// An instruction that the kernel rewrites as it runs. Bytes of code are kept as little-endian numbers.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Site {
    linear: u64,
    /// The instructions that the site may hold.
    values: [u64; 2],
    /// Unless this is zero, the site may also hold this opcode, with a 32-bit displacement that
    /// leads to locked code.
    branch: u32,
    length: u32,
}

#[derive(Clone, Copy)]
pub struct Tables {
    pub start: Gpa,
    pub header: Header,
}

impl Tables {
    pub fn at(memory: &impl GuestMemory, start: Gpa) -> Result<Self, Error> {
        let header = Block::<Header>::read(memory, start, ENTRY)?.value;
        if start != start.page_start() || header.ranges == 0 {
            return Err(Error::INVALID_PARAMETER);
        }
        Ok(Self { start, header })
    }

    pub fn size(&self) -> u64 {
        (1 + u64::from(self.header.ranges) + u64::from(self.header.sites)) * ENTRY
    }

    /// Reads a range or a site, counting from the first range. The address cannot overflow, because
    /// the header has been read from the guest's RAM.
    pub fn entry<T: FromBytes + IntoBytes>(
        &self,
        kernel: &impl Kernel,
        index: u64,
    ) -> Result<T, Error> {
        let mut entry = T::new_zeroed();
        kernel.read_protected(self.start + (1 + index) * ENTRY, entry.as_mut_bytes())?;
        Ok(entry)
    }

    /// The last of `count` entries from `first` that does not begin after `linear`, or else the first.
    fn search<T: FromBytes + IntoBytes>(
        &self,
        kernel: &impl Kernel,
        (mut first, mut count): (u64, u64),
        linear: u64,
    ) -> Result<T, Error> {
        while count > 1 {
            let half = count / 2;
            if self.entry::<u64>(kernel, first + half)? <= linear {
                first += half;
            }
            count -= half;
        }
        if count == 0 {
            return Err(NOT_ALLOWED);
        }
        self.entry(kernel, first)
    }

    /// Where a byte of the locked code lies.
    fn translate(&self, kernel: &impl Kernel, linear: u64) -> Result<Gpa, Error> {
        let range: Range = self.search(kernel, (0, self.header.ranges.into()), linear)?;
        let offset = linear
            .checked_sub(range.linear)
            .filter(|&it| it < range.size);
        (offset.and_then(|offset| range.start.checked_add(offset))).ok_or(NOT_ALLOWED)
    }

    /// Gives the site at `linear` a new value, if its entry allows that.
    pub fn patch(&self, kernel: &impl Kernel, linear: u64, value: u64) -> Result<(), Error> {
        let Header { ranges, sites, .. } = self.header;
        let site: Site = self.search(kernel, (ranges.into(), sites.into()), linear)?;
        if site.linear != linear || !(2..=8).contains(&site.length) {
            return Err(NOT_ALLOWED);
        }
        let parts = || page_parts(linear, site.length as usize);
        let mut old = u64::new_zeroed();
        for (at, part) in parts() {
            kernel.read_protected(self.translate(kernel, at)?, &mut old.as_mut_bytes()[part])?;
        }
        if !site.allows(old, value, |target| self.translate(kernel, target).is_ok()) {
            return Err(NOT_ALLOWED);
        }
        for (at, part) in parts() {
            kernel.write_code(self.translate(kernel, at)?, &value.as_bytes()[part])?;
        }
        Ok(())
    }
}

impl Site {
    /// Linux patches in three steps, so that no other CPU runs half of an instruction: it writes INT3
    /// over the first byte, then the rest, and then the first byte (arch/x86/kernel/alternative.c).
    /// So INT3 may stand in for the first byte of the old value, or of any allowed one.
    fn allows(&self, old: u64, new: u64, is_code: impl Fn(u64) -> bool) -> bool {
        let (length, bytes) = (self.length as usize, new.as_bytes());
        let first = usize::from(bytes[0] == INT3);
        let begins_like =
            |value: u64, end: usize| value.as_bytes()[first..end] == bytes[first..end];
        let is_branch_to_code = || {
            let opcode_length = length - size_of::<i32>();
            let displacement = (new >> (8 * opcode_length)) as i32;
            let end = self.linear.wrapping_add(length as u64);
            begins_like(self.branch.into(), opcode_length)
                && is_code(end.wrapping_add_signed(displacement.into()))
        };
        let [a, b] = self.values;
        [old, a, b].iter().any(|&value| begins_like(value, length))
            || self.branch != 0 && length > size_of::<i32>() && is_branch_to_code()
    }
}

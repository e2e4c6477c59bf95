//! Addresses that only the enclave and the kernel touch.

use std::ffi::c_void;
use std::fs::File;
use std::ptr;

use anyhow::Result;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

/// A range of this process's addresses, which is unmapped when this is dropped.
pub struct Reservation {
    start: usize,
    size: usize,
}

impl Reservation {
    pub fn new(size: usize) -> Result<Self> {
        // SAFETY: The kernel chooses an address that nothing uses.
        let start = unsafe {
            mmap_anonymous(ptr::null_mut(), size, ProtFlags::empty(), MapFlags::PRIVATE)
        }?;
        let start = start.expose_provenance();
        Ok(Self { start, size })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    /// Puts the start of `file` in place of `size` bytes at `address`.
    pub fn map(&self, address: usize, size: usize, rights: ProtFlags, file: &File) -> Result<()> {
        assert!(self.start <= address && address + size <= self.start + self.size);
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: The range is inside the reservation, which gives out no references.
        unsafe {
            mmap(
                address as *mut c_void,
                size,
                ProtFlags::READ | rights,
                flags,
                file,
                0,
            )
        }?;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: The range is this value's own.
        let _ = unsafe { munmap(self.start as *mut c_void, self.size) };
    }
}

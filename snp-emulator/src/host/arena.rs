//! The emulator's memory, taken from the top of low RAM before the guest starts.

use core::slice;

use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};
use zerocopy::FromZeros;

/// The guest must keep at least this much low RAM.
const FLOOR: u64 = 64 << 20;

/// Hands out identity-mapped pages, downwards and for good.
pub struct Arena {
    bottom: u64,
}

impl Arena {
    /// # Safety
    /// All RAM below `top` must be unused, and only one arena may exist.
    pub unsafe fn new(top: u64) -> Self {
        Self { bottom: top }
    }

    /// Takes `size` bytes of unspecified content, and returns their address.
    pub fn reserve(&mut self, size: u64, align: u64) -> u64 {
        if self.bottom < FLOOR + size + align {
            crate::stop!("the VM has too little memory for the emulator's tables");
        }
        self.bottom = (self.bottom - size) & !(align - 1);
        self.bottom
    }

    /// Takes `count` zeroed values, starting on a page.
    pub fn slice<T: FromZeros>(&mut self, count: usize) -> &'static mut [T] {
        let start = self.reserve((count * size_of::<T>()) as u64, PAGE_SIZE) as *mut T;
        // SAFETY: the range is RAM that nothing else owns, and zeros are a valid `T`.
        unsafe {
            start.write_bytes(0, count);
            slice::from_raw_parts_mut(start, count)
        }
    }

    /// Takes one zeroed value, starting on a page.
    pub fn value<T: FromZeros>(&mut self) -> &'static mut T {
        &mut self.slice(1)[0]
    }

    /// Ends allocation, and returns where the guest's low RAM ends.
    pub fn close(mut self) -> u64 {
        self.reserve(0, LARGE_PAGE_SIZE)
    }
}

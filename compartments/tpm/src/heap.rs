//! The fixed heap, for Rust and for C. These functions replace musl's, which would ask a kernel for
//! memory.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ffi::c_int;
use core::ptr::null_mut;

use dlmalloc::Dlmalloc;
use spin::mutex::SpinMutex;

const SIZE: usize = 2 << 20;
const ENOMEM: c_int = 12;

static HEAP: SpinMutex<Dlmalloc<Region>> = SpinMutex::new(Dlmalloc::new_with_allocator(Region {
    is_taken: Cell::new(false),
}));

/// Gives the allocator all its memory at the first request, and takes none back.
struct Region {
    is_taken: Cell<bool>,
}

// SAFETY: `MEMORY` is handed out once, and nothing else can name it.
unsafe impl dlmalloc::Allocator for Region {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        static mut MEMORY: [u128; SIZE / 16] = [0; _];
        match size > SIZE || self.is_taken.replace(true) {
            true => (null_mut(), 0, 0),
            false => ((&raw mut MEMORY).cast(), SIZE, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        4096
    }
}

struct ForRust;

#[global_allocator]
static FOR_RUST: ForRust = ForRust;

// SAFETY: `Dlmalloc` has the same contract for these two functions.
unsafe impl GlobalAlloc for ForRust {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps that contract.
        unsafe { HEAP.lock().malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps that contract.
        unsafe { HEAP.lock().free(block, layout.size(), layout.align()) }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn malloc(size: usize) -> *mut u8 {
    // SAFETY: any size is allowed.
    unsafe { HEAP.lock().c_malloc(size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: &mut *mut u8, alignment: usize, size: usize) -> c_int {
    // SAFETY: C passes a power of two.
    *block = unsafe { HEAP.lock().c_memalign(alignment, size) };
    if block.is_null() { ENOMEM } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    let size = count.saturating_mul(size);
    let block = malloc(size);
    if !block.is_null() {
        // SAFETY: the block has this size.
        unsafe { block.write_bytes(0, size) };
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: C passes null or a live block of ours.
    unsafe { HEAP.lock().c_realloc(block, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: C passes null or a live block of ours.
    unsafe { HEAP.lock().c_free(block) }
}

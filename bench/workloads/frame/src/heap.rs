//! One allocator for both sides: dlmalloc over a fixed arena and behind a spin lock, which is
//! what the standard library has in an enclave. The system's allocator gives only the arena.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{hint, ptr};

use dlmalloc::Dlmalloc;

const PAGE_SIZE: usize = 4096;

/// The enclaves' heap size in `mk/bench.mk` leaves room for this.
#[repr(align(4096))]
struct Pages(#[expect(dead_code)] [u8; 16 << 20]);

#[global_allocator]
static HEAP: Heap = Heap {
    locked: AtomicBool::new(false),
    dlmalloc: UnsafeCell::new(Dlmalloc::new_with_allocator(Arena {
        taken: Cell::new(false),
    })),
};

struct Heap {
    locked: AtomicBool,
    dlmalloc: UnsafeCell<Dlmalloc<Arena>>,
}

// SAFETY: only `with` reaches `dlmalloc`, which is `Send`, and only while it holds the lock.
unsafe impl Sync for Heap {}

impl Heap {
    fn with<R>(&self, call: impl FnOnce(&mut Dlmalloc<Arena>) -> R) -> R {
        while self.locked.swap(true, Ordering::Acquire) {
            hint::spin_loop();
        }
        // SAFETY: this thread holds the lock.
        let result = call(unsafe { &mut *self.dlmalloc.get() });
        self.locked.store(false, Ordering::Release);
        result
    }
}

// SAFETY: each method hands its arguments to dlmalloc's, which has the same contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a size above zero.
        self.with(|heap| unsafe { heap.malloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives a live block of this heap, and its layout.
        self.with(|heap| unsafe { heap.free(block, layout.size(), layout.align()) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller gives a live block of this heap, its layout and a size above zero.
        self.with(|heap| unsafe { heap.realloc(block, layout.size(), layout.align(), size) })
    }
}

struct Arena {
    taken: Cell<bool>,
}

// SAFETY: `alloc` gives null, or whole pages that nothing else uses and that are never freed.
unsafe impl dlmalloc::Allocator for Arena {
    fn alloc(&self, _: usize) -> (*mut u8, usize, u32) {
        if self.taken.replace(true) {
            return (ptr::null_mut(), 0, 0);
        }
        let layout = Layout::new::<Pages>();
        // SAFETY: the layout's size is not zero.
        (unsafe { System.alloc(layout) }, layout.size(), 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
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
        false
    }

    fn page_size(&self) -> usize {
        PAGE_SIZE
    }
}

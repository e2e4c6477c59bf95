//! The system that SQLite gets, in an enclave and natively: Rust's heap, and no files.

use std::alloc::{self, Layout};
use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr, slice};

use frame::Random;
use libsqlite3_sys::{
    SQLITE_CANTOPEN, SQLITE_CONFIG_MALLOC, SQLITE_OK, sqlite3_config, sqlite3_file,
    sqlite3_initialize, sqlite3_mem_methods, sqlite3_vfs, sqlite3_vfs_register,
};

use crate::database::check;

/// Each block has its size before it. This is also the alignment that SQLite wants.
const HEADER: usize = size_of::<usize>();

/// Comes before any other use of SQLite.
pub fn initialize() {
    let methods = sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(reallocate),
        xSize: Some(size),
        xRoundup: Some(round_up),
        xInit: Some(start_heap),
        xShutdown: None,
        pAppData: ptr::null_mut(),
    };
    // SAFETY: this option takes a pointer to such a structure, and copies it.
    check(unsafe { sqlite3_config(SQLITE_CONFIG_MALLOC, &raw const methods) });
    // SAFETY: the program has one thread.
    check(unsafe { sqlite3_initialize() });
}

/// Of a block that holds `size` bytes, with its header.
fn layout(size: c_int) -> Layout {
    Layout::from_size_align(HEADER + size as usize, HEADER).expect("a size that is not negative")
}

/// # Safety
/// `start` is null, or a new allocation with `layout(size)`.
unsafe fn finish(start: *mut u8, size: c_int) -> *mut c_void {
    if start.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: the allocation begins with an aligned header.
    unsafe {
        start.cast::<c_int>().write(size);
        start.add(HEADER).cast()
    }
}

extern "C" fn allocate(size: c_int) -> *mut c_void {
    // SAFETY: with the header, the layout is never empty.
    unsafe { finish(alloc::alloc(layout(size)), size) }
}

unsafe extern "C" fn reallocate(block: *mut c_void, new_size: c_int) -> *mut c_void {
    // SAFETY: SQLite passes a live block from `finish`, whose header gives its layout.
    unsafe {
        let (start, old) = (block.byte_sub(HEADER).cast(), layout(size(block)));
        let start = alloc::realloc(start, old, layout(new_size).size());
        finish(start, new_size)
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: SQLite passes a live block from `finish`, whose header gives its layout.
    unsafe { alloc::dealloc(block.byte_sub(HEADER).cast(), layout(size(block))) }
}

unsafe extern "C" fn size(block: *mut c_void) -> c_int {
    // SAFETY: SQLite passes a live block from `finish`.
    unsafe { block.byte_sub(HEADER).cast::<c_int>().read() }
}

extern "C" fn round_up(size: c_int) -> c_int {
    (size as usize).next_multiple_of(HEADER) as c_int
}

extern "C" fn start_heap(_: *mut c_void) -> c_int {
    SQLITE_OK
}

/// `sqlite3_initialize` calls this. Without files or dates, SQLite needs no other methods.
#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_init() -> c_int {
    let system = Box::new(sqlite3_vfs {
        iVersion: 1,
        szOsFile: size_of::<sqlite3_file>() as c_int,
        zName: c"none".as_ptr(),
        xOpen: Some(open),
        xRandomness: Some(randomness),
        // SAFETY: the other fields are integers, pointers and optional functions.
        ..unsafe { mem::zeroed() }
    });
    // SAFETY: the structure is never freed.
    unsafe { sqlite3_vfs_register(Box::into_raw(system), 1) }
}

#[unsafe(no_mangle)]
extern "C" fn sqlite3_os_end() -> c_int {
    SQLITE_OK
}

/// SQLite has zeroed the file, which marks it as not open.
extern "C" fn open(
    _: *mut sqlite3_vfs,
    _: *const c_char,
    _: *mut sqlite3_file,
    _: c_int,
    _: *mut c_int,
) -> c_int {
    SQLITE_CANTOPEN
}

/// The same bytes in every run.
unsafe extern "C" fn randomness(_: *mut sqlite3_vfs, length: c_int, bytes: *mut c_char) -> c_int {
    // SAFETY: SQLite passes a buffer of that length.
    Random::default().fill(unsafe { slice::from_raw_parts_mut(bytes.cast(), length as usize) });
    length
}

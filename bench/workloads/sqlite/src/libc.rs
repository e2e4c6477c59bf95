//! The functions of C's library that SQLite calls and Rust's runtime lacks. The native build uses
//! them too, in place of glibc's. Each has the contract that the C standard gives it.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

/// The bytes of a string, with its NUL, each read only when it is asked for.
///
/// # Safety
/// Each byte that the caller takes is readable.
unsafe fn bytes(string: *const c_char) -> impl Iterator<Item = u8> {
    let mut ended = false;
    (0..).map_while(move |at| {
        // SAFETY: the caller takes this byte.
        let byte = (!ended).then(|| unsafe { string.add(at).read() } as u8)?;
        ended = byte == 0;
        Some(byte)
    })
}

fn pointer<T>(start: *const T, offset: Option<usize>) -> *const T {
    offset.map_or(ptr::null(), |offset| start.wrapping_byte_add(offset))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memchr(start: *const c_void, wanted: c_int, size: usize) -> *const c_void {
    // SAFETY: the caller's bytes are readable up to the first match, or else up to `size`.
    let matches = |&at: &usize| unsafe { start.cast::<u8>().add(at).read() } == wanted as u8;
    pointer(start, (0..size).find(matches))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strchr(string: *const c_char, wanted: c_int) -> *const c_char {
    // SAFETY: the caller's string ends in NUL.
    let first = unsafe { bytes(string) }.position(|byte| byte == wanted as u8);
    pointer(string, first)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strrchr(string: *const c_char, wanted: c_int) -> *const c_char {
    // SAFETY: the caller's string ends in NUL.
    let numbered = unsafe { bytes(string) }.enumerate();
    let last = numbered.filter(|&(_, byte)| byte == wanted as u8).last();
    pointer(string, last.map(|(at, _)| at))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strncmp(a: *const c_char, b: *const c_char, limit: usize) -> c_int {
    // SAFETY: the caller's strings are readable up to a NUL or `limit`, where `take` stops.
    let mut pairs = unsafe { bytes(a).zip(bytes(b)) }.take(limit);
    let difference = pairs.find(|(a, b)| a != b);
    difference.map_or(0, |(a, b)| c_int::from(a) - c_int::from(b))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strcmp(a: *const c_char, b: *const c_char) -> c_int {
    // SAFETY: the caller's strings end in NUL.
    unsafe { strncmp(a, b, usize::MAX) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strspn(string: *const c_char, set: *const c_char) -> usize {
    // SAFETY: the caller's strings end in NUL.
    unsafe { bytes(string).take_while(|&byte| byte != 0 && bytes(set).any(|b| b == byte)) }.count()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strcspn(string: *const c_char, set: *const c_char) -> usize {
    // SAFETY: the caller's strings end in NUL.
    unsafe { bytes(string).take_while(|&byte| bytes(set).all(|b| b != byte)) }.count()
}

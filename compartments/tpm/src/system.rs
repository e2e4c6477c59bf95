//! What the C libraries expect of a kernel and of glibc. musl supplies all that needs neither. If it
//! ever makes a system call, the monitor ends the compartment.

use core::arch::asm;
use core::ffi::c_int;
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};
use core::{ptr, slice};

/// Gives the only thread the control block at FS that the x86-64 ABI requires.
pub fn init() {
    const SELF: usize = 0;
    const STACK_CANARY: usize = 5;
    // musl keeps `errno` and the keys of thread-specific data in the rest.
    let block = alloc::vec![0u64; 64].leak();
    let mut canary = [0; 8];
    compartment::random(&mut canary);
    block[STACK_CANARY] = u64::from_le_bytes(canary);
    block[SELF] = block.as_mut_ptr() as u64;
    // SAFETY: the block is never freed, and no Rust code uses FS. The monitor enables WRFSBASE.
    unsafe { asm!("wrfsbase {}", in(reg) block.as_mut_ptr()) };
}

/// Stands in for OpenSSL's use of CPUID, which would be a #VC. It names features that every
/// processor with SNP has, so that AES and GHASH use no tables that are indexed by secrets. AVX is
/// left out, since a compartment has only the SSE registers.
#[unsafe(no_mangle)]
extern "C" fn __wrap_OPENSSL_ia32_cpuid(_further_leaves: *mut u32) -> u64 {
    // CPUID leaf 1.
    const FXSR_SSE_SSE2: u64 = 0b111 << 24;
    const SSE3_PCLMULQDQ_SSSE3_AES: u64 = 1 | 1 << 1 | 1 << 9 | 1 << 25;
    SSE3_PCLMULQDQ_SSSE3_AES << 32 | FXSR_SSE_SSE2
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getentropy(into: *mut u8, length: usize) -> c_int {
    // SAFETY: C passes a buffer of this length.
    compartment::random(unsafe { slice::from_raw_parts_mut(into, length) });
    0
}

/// The host controls every real clock, so this one counts a millisecond each time that it is read.
#[unsafe(no_mangle)]
extern "C" fn clock_gettime(_clock: c_int, time: &mut [i64; 2]) -> c_int {
    static MILLISECONDS: AtomicI64 = AtomicI64::new(1000);
    let now = MILLISECONDS.fetch_add(1, Relaxed);
    *time = [now / 1000, now % 1000 * 1_000_000];
    0
}

/// The name under which musl's other functions of time read the clock.
#[unsafe(no_mangle)]
extern "C" fn __clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int {
    clock_gettime(clock, time)
}

#[unsafe(no_mangle)]
extern "C" fn getpid() -> c_int {
    1
}

/// A function of the `printf` family that prints no characters. See `glibc.ld`.
#[unsafe(no_mangle)]
extern "C" fn print_nothing() -> c_int {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memcpy_chk(
    to: *mut u8,
    from: *const u8,
    length: usize,
    room: usize,
) -> *mut u8 {
    assert!(length <= room);
    // SAFETY: C passes what `memcpy` needs.
    unsafe { ptr::copy_nonoverlapping(from, to, length) };
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memset_chk(to: *mut u8, byte: c_int, length: usize, room: usize) -> *mut u8 {
    assert!(length <= room);
    // SAFETY: C passes what `memset` needs.
    unsafe { to.write_bytes(byte as u8, length) };
    to
}

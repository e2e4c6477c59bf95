//! Wiping the stack after work with keys or with an enclave's pages.
//!
//! Types that wipe themselves miss the copies that moves and the ciphers leave behind.

/// More than any such work uses, even unoptimised. A monitor's stack needs this much to spare.
const STACK_BYTES: usize = 32 * 1024;

/// Runs `work`, whose result holds no secret, and wipes the stack that it used.
pub fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    /// Keeps all of the work below the caller's frame, which also keeps that frame small.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    let result = apart(work);
    zeroize::zeroize_stack::<STACK_BYTES>();
    result
}

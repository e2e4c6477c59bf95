//! A vCPU's standing hold on the address space that it entered last.
//!
//! Threads on different vCPUs would otherwise take the same lock at each entry.

use alloc::sync::Arc;
use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::error::{Error, Result};
use crate::table::Handle;

/// No slot is ever given this handle.
const NOTHING: u64 = 0;

/// A reference to the value that a handle names. It is granted under a shared lock on the value's
/// slot, and recalled under the exclusive one.
pub struct Lease<T> {
    /// It changes only under `value`'s lock. A recall reads it without, to pass others by.
    handle: AtomicU64,
    value: SpinMutex<Option<Arc<T>>>,
}

impl<T> Default for Lease<T> {
    fn default() -> Self {
        Self {
            handle: AtomicU64::new(NOTHING),
            value: SpinMutex::new(None),
        }
    }
}

/// A lease in use, which cannot be recalled.
pub struct Held<'a, T>(SpinMutexGuard<'a, Option<Arc<T>>>);

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("`hold` has looked")
    }
}

impl<T> Lease<T> {
    /// The value, if the lease is for `handle` and is not in use.
    pub fn hold(&self, handle: Handle) -> Option<Held<'_, T>> {
        let value = self.value.try_lock()?;
        (self.handle.load(Relaxed) == handle.0 && value.is_some()).then_some(Held(value))
    }

    /// Gives up the present value for another, unless it is in use.
    pub fn grant(&self, handle: Handle, value: &Arc<T>) {
        if let Some(mut own) = self.value.try_lock() {
            *own = Some(value.clone());
            self.handle.store(handle.0, Relaxed);
        }
    }

    /// Ends the lease if it is for `handle`.
    pub fn recall(&self, handle: Handle) -> Result {
        let is_for_it = || self.handle.load(Relaxed) == handle.0;
        if is_for_it() {
            let mut own = self.value.try_lock().ok_or(Error::Unfinished)?;
            if is_for_it() {
                *own = None;
                self.handle.store(NOTHING, Relaxed);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Handle = Handle(1 << 16);
    const OTHER: Handle = Handle(2 << 16);

    #[test]
    fn a_lease_serves_only_its_own_handle_until_it_is_recalled() {
        let (lease, mut value) = (Lease::default(), Arc::new(7));
        assert!(lease.hold(Handle(NOTHING)).is_none());
        lease.grant(ONE, &value);
        assert!(lease.hold(OTHER).is_none());
        assert_eq!(lease.recall(OTHER), Ok(()));
        assert_eq!(lease.hold(ONE).as_deref(), Some(&7));
        assert_eq!(lease.recall(ONE), Ok(()));
        assert!(lease.hold(ONE).is_none());
        assert!(Arc::get_mut(&mut value).is_some());
    }

    #[test]
    fn a_lease_in_use_stays_and_holds_up_only_its_own_recall() {
        let lease = Lease::default();
        lease.grant(ONE, &Arc::new(7));
        let held = lease.hold(ONE).unwrap();
        lease.grant(OTHER, &Arc::new(8));
        assert_eq!(lease.recall(ONE), Err(Error::Unfinished));
        assert_eq!(lease.recall(OTHER), Ok(()));
        assert_eq!(*held, 7);
    }
}

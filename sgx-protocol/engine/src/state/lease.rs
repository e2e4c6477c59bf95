//! A vCPU's standing hold on the address space that it entered last.
//!
//! Threads on different vCPUs would otherwise take the same lock at each entry. A lease is granted
//! under a share of the value's lock, and recalled under the exclusive lock, so a recall sees
//! every grant.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use spin::RwLock;
use spin::mutex::SpinMutex;

use crate::error::{Error, Result};

/// No value ever has this name.
const NOTHING: u64 = 0;

/// One vCPU's reference to a [`Leasable`].
pub struct Lease<T> {
    /// The name under which the value was leased. It changes only under `value`'s lock. A recall
    /// reads it without that lock, so that a vCPU which is inside another value does not hold it up.
    name: AtomicU64,
    value: SpinMutex<Option<Arc<T>>>,
}

impl<T> Default for Lease<T> {
    fn default() -> Self {
        Self {
            name: AtomicU64::new(NOTHING),
            value: SpinMutex::new(None),
        }
    }
}

impl<T> Lease<T> {
    /// Gives up the present value for another, unless it is in use.
    fn grant(&self, name: u64, value: &Arc<T>) {
        if let Some(mut own) = self.value.try_lock() {
            *own = Some(value.clone());
            self.name.store(name, Relaxed);
        }
    }

    /// Ends the lease if it is for `name`.
    fn recall(&self, name: u64) -> Result {
        let is_for_it = || self.name.load(Relaxed) == name;
        if is_for_it() {
            let mut own = self.value.try_lock().ok_or(Error::Unfinished)?;
            if is_for_it() {
                *own = None;
                self.name.store(NOTHING, Relaxed);
            }
        }
        Ok(())
    }
}

/// A value that many vCPUs use and one may change. Nothing here waits: whoever is in the way makes
/// the call unfinished.
///
/// The value has a name, such as a handle, that is never used again once the value has ended. Each
/// method takes `check`, which says under the lock whether the caller's name is still the value's.
#[derive(Default)]
pub struct Leasable<T>(RwLock<Arc<T>>);

impl<T> Leasable<T> {
    /// Runs `work` with a share of the value.
    pub fn share(&self, check: impl FnOnce() -> Result, work: impl FnOnce(&T) -> Result) -> Result {
        let value = self.0.try_read().ok_or(Error::Unfinished)?;
        check()?;
        work(&value)
    }

    /// Runs `work` through `lease`. If that is for something else, this takes a share instead, and
    /// renews the lease for the next time.
    pub fn through(
        &self,
        lease: &Lease<T>,
        name: u64,
        check: impl FnOnce() -> Result,
        work: impl FnOnce(&T) -> Result,
    ) -> Result {
        if let Some(held) = lease.value.try_lock()
            && lease.name.load(Relaxed) == name
            && let Some(value) = &*held
        {
            return work(value);
        }
        let value = self.0.try_read().ok_or(Error::Unfinished)?;
        check()?;
        lease.grant(name, &value);
        work(&value)
    }

    /// Recalls the leases for `name`, and runs `work` with the value to itself.
    pub fn change<'a>(
        &self,
        leases: impl IntoIterator<Item = &'a Lease<T>>,
        name: u64,
        check: impl FnOnce() -> Result,
        work: impl FnOnce(&mut T) -> Result,
    ) -> Result
    where
        T: 'a,
    {
        let mut value = self.0.try_write().ok_or(Error::Unfinished)?;
        check()?;
        for lease in leases {
            lease.recall(name)?;
        }
        work(Arc::get_mut(&mut value).ok_or(Error::Unfinished)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enter(value: &Leasable<u8>, lease: &Lease<u8>, name: u64, work: impl FnOnce()) -> Result {
        let work = |_: &u8| {
            work();
            Ok(())
        };
        value.through(lease, name, || Ok(()), work)
    }

    #[test]
    fn a_lease_spares_the_check_only_for_its_own_name_and_until_it_is_recalled() {
        let (value, lease) = (Leasable::default(), Lease::default());
        let unchecked = |name| value.through(&lease, name, || Err(Error::BadHandle), |_| Ok(()));
        assert_eq!(unchecked(NOTHING), Err(Error::BadHandle));
        enter(&value, &lease, 1, || ()).unwrap();
        assert_eq!([1, 2].map(unchecked), [Ok(()), Err(Error::BadHandle)]);
        assert_eq!(value.change([&lease], 1, || Ok(()), |_| Ok(())), Ok(()));
        assert_eq!(unchecked(1), Err(Error::BadHandle));
    }

    #[test]
    fn a_lease_in_use_holds_up_only_its_own_recall() {
        let (value, other, lease) = (Leasable::default(), Leasable::default(), Lease::default());
        let change = |it: &Leasable<u8>, name| it.change([&lease], name, || Ok(()), |_| Ok(()));
        enter(&value, &lease, 1, || ()).unwrap();
        let inside = || {
            assert_eq!(change(&value, 1), Err(Error::Unfinished));
            assert_eq!(change(&other, 2), Ok(()));
        };
        enter(&value, &lease, 1, inside).unwrap();
    }
}

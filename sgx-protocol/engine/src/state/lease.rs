//! Leases: each vCPU keeps a reference to the address space that it entered last.
//!
//! Without leases, every entry would take the address space's shared lock, and threads on different
//! vCPUs would contend for its cache line. With a lease, a vCPU locks only its own [`Lease`].
//!
//! A lease is granted under the shared lock of the [`Leasable`], and recalled under its exclusive
//! lock. So a recall sees every lease that has been granted, and none is granted during the recall.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use spin::RwLock;
use spin::mutex::SpinMutex;

use crate::error::{Error, Result};

/// The name in an empty lease. No value has this name.
const NOTHING: u64 = 0;

/// One vCPU's reference to a [`Leasable`].
pub struct Lease<T> {
    /// The name of the leased value. It changes only under `value`'s lock. A recall reads it
    /// without that lock, so that a vCPU which is using a different value does not make the recall
    /// fail.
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
    /// Points the lease at `value`. Does nothing if the lease is locked, since a lease is optional.
    fn grant(&self, name: u64, value: &Arc<T>) {
        if let Some(mut own) = self.value.try_lock() {
            *own = Some(value.clone());
            self.name.store(name, Relaxed);
        }
    }

    /// Ends the lease if it is for `name`. Returns `Unfinished` if that lease is in use.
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

/// A value that many vCPUs can use at once, or one vCPU can change. No method waits: if a lock is
/// taken, the method returns `Unfinished`.
///
/// Callers know the value by a name, such as a handle, that is never reused. Each method takes a
/// closure `check`, which runs under the lock and fails if the caller's name is stale.
#[derive(Default)]
pub struct Leasable<T>(RwLock<Arc<T>>);

impl<T> Leasable<T> {
    /// Runs `work` under the shared lock.
    pub fn share(&self, check: impl FnOnce() -> Result, work: impl FnOnce(&T) -> Result) -> Result {
        let value = self.0.try_read().ok_or(Error::Unfinished)?;
        check()?;
        work(&value)
    }

    /// Runs `work` with the value that `lease` holds, if the lease is for `name`. That path skips
    /// `check`, because [`Self::change`] recalls the lease before the name can become stale.
    ///
    /// Otherwise this runs `work` under the shared lock, and grants the lease for the next call.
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

    /// Takes the exclusive lock, recalls the leases for `name`, and runs `work`.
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
mod tests;

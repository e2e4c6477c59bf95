//! Loom's types, with the interfaces that the production code imports.

/// Loom takes a sequentially consistent access for a mere acquire or release, though it does model
/// the fence. These atomics have it as x86-64 does: such a write is followed by a full fence.
pub mod atomic {
    use std::ops::Deref;

    pub use loom::sync::atomic::{Ordering, fence};

    fn then_fence<T>(result: T, order: Ordering) -> T {
        if order == Ordering::SeqCst {
            fence(Ordering::SeqCst);
        }
        result
    }

    macro_rules! atomic {
        ($($name:ident($int:ty)),+) => {$(
            #[derive(Default)]
            pub struct $name(loom::sync::atomic::$name);

            #[allow(dead_code, reason = "not every size is used in every way")]
            impl $name {
                pub fn new(value: $int) -> Self {
                    Self(value.into())
                }

                pub fn store(&self, value: $int, order: Ordering) {
                    then_fence(self.0.store(value, order), order)
                }

                pub fn fetch_add(&self, value: $int, order: Ordering) -> $int {
                    then_fence(self.0.fetch_add(value, order), order)
                }

                pub fn fetch_max(&self, value: $int, order: Ordering) -> $int {
                    then_fence(self.0.fetch_max(value, order), order)
                }
            }

            impl Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }
        )+};
    }

    atomic!(AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
}

pub mod mutex {
    pub struct SpinMutex<T>(loom::sync::Mutex<T>);

    impl<T> SpinMutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}

#[derive(Default)]
pub struct RwLock<T>(loom::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn try_read(&self) -> Option<loom::sync::RwLockReadGuard<'_, T>> {
        self.0.try_read().ok()
    }

    pub fn try_write(&self) -> Option<loom::sync::RwLockWriteGuard<'_, T>> {
        self.0.try_write().ok()
    }
}

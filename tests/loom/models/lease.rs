// A vCPU that enters address spaces through its lease, against one that destroys a space.

use production::{Leasable, Lease};

use crate::error::{Error, Result};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::{Protected, race};

const MODELS: &[fn()] = &[
    || a_space_is_destroyed_only_when_it_is_empty([1, 1]),
    || a_space_is_destroyed_only_when_it_is_empty([1, 2]),
    || a_space_is_destroyed_only_when_it_is_empty([2, 1]),
];

#[derive(Default)]
struct Space {
    /// Zero once it is destroyed.
    name: u64,
    tables: Protected,
}

#[derive(Default)]
struct Monitor {
    /// The handle and the value of the slots for the spaces 1 and 2.
    slots: [(AtomicU64, Leasable<Space>); 2],
    lease: Lease<Space>,
}

impl Monitor {
    fn slot(&self, name: u64) -> (&Leasable<Space>, impl Fn() -> Result) {
        let (handle, value) = &self.slots[name as usize - 1];
        let check = move || (handle.load(Acquire) == name).then_some(()).ok_or(Error::BadHandle);
        (value, check)
    }

    /// Creates the space with this name, or destroys it if `to` is zero.
    fn rename(&self, name: u64, to: u64) -> Result {
        let (handle, value) = &self.slots[name as usize - 1];
        let work = |space: &mut Space| {
            space.tables.write();
            space.name = to;
            handle.store(to, Release);
            Ok(())
        };
        value.change([&self.lease], name, || Ok(()), work)
    }

    fn enter(&self, name: u64) -> Result {
        let (value, check) = self.slot(name);
        value.through(&self.lease, name, check, |space| {
            space.tables.read();
            assert!(space.name == name, "broken: a vCPU is in the wrong space");
            Ok(())
        })
    }
}

fn a_space_is_destroyed_only_when_it_is_empty(entries: [u64; 2]) {
    let monitor = Monitor::default();
    (1..=2).for_each(|name| monitor.rename(name, name).unwrap());
    let vcpu = move |monitor: &Monitor| entries.map(|name| monitor.enter(name));
    let (monitor, _, destroyed) = race(monitor, vcpu, |monitor| monitor.rename(1, 0));

    let destroyed = destroyed.or_else(|_| monitor.rename(1, 0));
    assert!(destroyed.is_ok(), "broken: an empty space cannot be destroyed");
    let outcomes = [1, 2].map(|name| monitor.enter(name));
    assert!(outcomes == [Err(Error::BadHandle), Ok(())], "broken: {outcomes:?}");
}

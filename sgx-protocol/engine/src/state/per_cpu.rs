//! A value for each vCPU, on a cache line of its own.

use alloc::boxed::Box;

/// With more vCPUs than this, some share a value.
const CPUS: usize = 256;

#[derive(Default)]
#[repr(align(64))]
struct Line<T>(T);

pub struct PerCpu<T>(Box<[Line<T>]>);

impl<T: Default> Default for PerCpu<T> {
    fn default() -> Self {
        Self((0..CPUS).map(|_| Line::default()).collect())
    }
}

impl<T> PerCpu<T> {
    pub const HEAP_BYTES: usize = CPUS * size_of::<Line<T>>();

    pub fn get(&self, cpu_index: usize) -> &T {
        &self.0[cpu_index % CPUS].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|line| &line.0)
    }
}

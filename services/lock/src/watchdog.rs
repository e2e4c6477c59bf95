//! Noticing violations, and stopping the VM for them.
//!
//! KVM tells nobody of a VMPL violation, and lets the vCPU fault for ever. It does not let the
//! monitor's timer preempt that vCPU either. So the monitor looks from the other vCPUs, whenever they
//! call. Only the report depends on those calls: the hardware refuses the access in any case.

use alloc::vec;
use alloc::vec::Vec;

use lock_format::{VIOLATION_TAG, Violation};
use svsm_api::kernel::{Kernel, StopVm};

#[derive(Clone, Copy, Default)]
struct Vcpu {
    /// Each vCPU is reported once, so that its faults cannot fill the log.
    has_violated: bool,
    /// How often the vCPU has watched since the first violation. The monitor has no clock, so it
    /// takes each watch for one second of the grace.
    watches: u32,
}

pub struct Watchdog {
    vcpus: Vec<Vcpu>,
    first: Option<Violation>,
}

impl Watchdog {
    pub fn new(vcpu_count: usize) -> Self {
        let vcpus = vec![Vcpu::default(); vcpu_count];
        Self { vcpus, first: None }
    }

    /// A violation by a vCPU that has had none [noted](Self::note).
    pub fn find_new(&self, kernel: &impl Kernel) -> Option<Violation> {
        let mut indices = (0..self.vcpus.len()).filter(|&index| !self.vcpus[index].has_violated);
        let (index, fault) = indices.find_map(|index| Some((index, kernel.violation(index)?)))?;
        Some(Violation {
            tag: VIOLATION_TAG,
            address: fault.address.0.into(),
            rip: fault.rip.into(),
            vcpu: (index as u16).into(),
            ring: fault.ring,
            is_fetch: fault.is_fetch.into(),
        })
    }

    pub fn note(&mut self, violation: Violation) {
        self.vcpus[usize::from(violation.vcpu.get())].has_violated = true;
        self.first.get_or_insert(violation);
    }

    /// Stops the VM once this vCPU has watched more than `grace` times since the first violation.
    pub fn count_watch(&mut self, monitor: &impl StopVm, index: usize, grace: u32) {
        let (Some(first), watches) = (self.first, &mut self.vcpus[index].watches) else {
            return;
        };
        if *watches < grace {
            *watches += 1;
            return;
        }
        let verb = if first.is_fetch == 1 { "run" } else { "write" };
        monitor.stop_vm(format_args!(
            "the kernel is locked, and ring {} of vCPU {} has tried to {verb} {:#x} at RIP {:#x}",
            first.ring, first.vcpu, first.address, first.rip
        ));
    }
}

//! Keeping other code's branch history away from ring 3.

use svsm_api::user::Domain;
use x86_64::registers::model_specific::Msr;

use crate::launch;

// Both are as in Linux's arch/x86/include/asm/cpufeatures.h and msr-index.h.
const HAS_IBPB: u32 = 1 << 12;
const MSR_PRED_CMD: u32 = 0x49;

/// One vCPU's branch predictors.
pub(crate) struct Predictors {
    has_barrier: bool,
    /// The domain that has had them to itself since the last barrier, as far as the monitor can know.
    /// A host can run other code on the core at any exit, unseen.
    trained_by: Option<Domain>,
}

impl Predictors {
    pub fn new() -> Self {
        Self {
            has_barrier: launch::cpuid().get(0x8000_0008, 0).ebx & HAS_IBPB != 0,
            trained_by: None,
        }
    }

    /// Notes that the guest may have run.
    pub fn distrust(&mut self) {
        self.trained_by = None;
    }

    /// Issues IBPB, unless nothing but `domain` has run since the last one.
    pub fn prepare_for(&mut self, domain: Domain) {
        if self.trained_by.replace(domain) != Some(domain) && self.has_barrier {
            // SAFETY: the barrier changes no architectural state.
            unsafe { Msr::new(MSR_PRED_CMD).write(1) };
        }
    }
}

//! Events that the host injects into the guest in the middle of an SVSM call. Linux's handler then
//! executes a VMGEXIT of its own while the call is pending, and the host runs VMPL0 for that one.

use snp::ghcb::request;
use snp_misbehaviour::Kind;

use super::{acts, is_due, is_on};
use crate::vcpu::Vcpu;
use crate::vcpu::planes::Activity;

impl Vcpu {
    /// Whether a request to run `level` is answered with an NMI.
    pub fn diverts_call(&mut self, level: u64) -> bool {
        let diverts = level == 0 && is_due(Kind::DivertedCalls) && acts(Kind::DivertedCalls);
        self.plane().nmi_pending |= diverts;
        diverts
    }

    /// The hook for the request with which an NMI's handler unblocks NMIs.
    pub fn misbehave_after_nmi(&mut self) {
        if is_on(Kind::DivertedCalls) {
            self.planes[0].activity = Activity::Runnable;
        }
    }

    /// Whether the VMGEXIT that the guest is about to execute gets the #VC of a VMMCALL. A real host
    /// would step the guest up to the instruction.
    pub fn turns_call_into_hypercall(&mut self) -> bool {
        self.plane().ghcb_msr == request::RUN_VMPL
            && is_due(Kind::ForgedResults)
            && acts(Kind::ForgedResults)
    }

    /// The result of a hypercall, if the host forges one.
    pub fn forged_result(&mut self) -> Option<u64> {
        const SVSM_SUCCESS: u64 = 0;
        is_on(Kind::ForgedResults).then(|| {
            self.planes[0].activity = Activity::Runnable;
            SVSM_SUCCESS
        })
    }
}

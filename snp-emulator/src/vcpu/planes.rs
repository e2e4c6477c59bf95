//! Which level runs. As under KVM with planes, it is the most privileged one that can: an
//! interrupt for VMPL0 preempts the others, and theirs wait for it.

use snp::ghcb::ApOperation;

use super::Vcpu;
use super::vmcb::Events;

/// Whether a level wants to run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    /// It has never had a VMSA.
    #[default]
    Absent,
    /// It runs when no more privileged level does.
    Runnable,
    /// It waits for another level to ask for it, or for an interrupt.
    Stopped,
    /// It waits for a new VMSA.
    Parked,
}

/// What the host keeps for one level of one vCPU.
#[derive(Clone, Copy, Default)]
pub struct Plane {
    pub activity: Activity,
    pub vmsa: u64,
    pub ghcb_msr: u64,
    pub ghcb_page: Option<u64>,
    pub nmi_pending: bool,
    /// The level is in its NMI handler, until it tells the host otherwise.
    pub nmi_blocked: bool,
    pub events: Events,
}

impl Vcpu {
    /// The plane that is running.
    pub fn plane(&mut self) -> &mut Plane {
        &mut self.planes[usize::from(self.current)]
    }

    /// Whether that is VMPL0's.
    pub fn in_plane_zero(&self) -> bool {
        self.current == 0
    }

    /// The plane to run next, if any.
    pub(super) fn schedule(&mut self) -> Option<u8> {
        if self.planes[0].activity == Activity::Stopped && self.apic.deliverable().is_some() {
            self.planes[0].activity = Activity::Runnable;
        }
        (0..)
            .zip(&self.planes)
            .find(|(_, plane)| plane.activity == Activity::Runnable)
            .map(|(level, _)| level)
    }

    /// The guest's request to run another level. Returns false if there is no such level.
    pub fn run_vmpl(&mut self, level: u64) -> bool {
        if self.skips_entry(level) {
            return true;
        }
        let Some(target) = self.planes.get_mut(level as usize) else {
            return false;
        };
        match target.activity {
            Activity::Absent => crate::stop!(
                "APIC ID {} asked to run VMPL{level}, which has no VMSA",
                self.apic_id
            ),
            Activity::Stopped => target.activity = Activity::Runnable,
            Activity::Runnable | Activity::Parked => {}
        }
        for plane in &mut self.planes[..level as usize] {
            if plane.activity == Activity::Runnable {
                plane.activity = Activity::Stopped;
            }
        }
        true
    }

    /// Carries out AP creation requests.
    pub(super) fn serve_requests(&mut self) {
        self.mailbox.serve(|requests| {
            for (level, request) in (0..).zip(requests) {
                let Some((operation, vmsa)) = request else {
                    continue;
                };
                if level == self.current {
                    self.unload();
                }
                let plane = &mut self.planes[usize::from(level)];
                // Naming the VMSA that a level already has does not disturb it.
                if operation == ApOperation::CreateOnInit
                    && plane.vmsa == vmsa
                    && plane.activity == Activity::Runnable
                {
                    continue;
                }
                let activity = match operation {
                    ApOperation::CreateOnInit => Activity::Stopped,
                    ApOperation::Create => Activity::Runnable,
                    ApOperation::Destroy => Activity::Parked,
                };
                // The GHCB's MSR and registration are the host's, and outlast a VMSA.
                let Plane {
                    ghcb_msr,
                    ghcb_page,
                    ..
                } = *plane;
                *plane = Plane {
                    activity,
                    vmsa,
                    ghcb_msr,
                    ghcb_page,
                    ..Plane::default()
                };
                // As under KVM. COCONUT-SVSM would otherwise lose the vCPU's first call.
                let zero = &mut self.planes[0];
                if operation == ApOperation::Create && zero.activity == Activity::Stopped {
                    zero.activity = Activity::Runnable;
                }
            }
        });
    }
}

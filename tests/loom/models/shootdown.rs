// A vCPU that enters ring 3 and uses a mapping, against one that takes the mapping away.

use production::{Initiator, Shootdown};
use svsm_api::address::Gpa;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Protected, race};

const MODELS: &[fn()] = &[
    || a_frame_is_reused_only_once_no_vcpu_can_reach_it(1),
    || a_frame_is_reused_only_once_no_vcpu_can_reach_it(2),
];

const ROOT: Gpa = Gpa(0x1000);

#[derive(Default)]
struct Machine {
    shootdown: Shootdown<1>,
    /// The page-table entry. The processor's walk gives it no ordering of its own.
    is_unmapped: AtomicU64,
    frame: Protected,
}

/// A host that delivers no IPI, and a tick that comes at the second look.
struct Waiting(bool);

impl Initiator for Waiting {
    fn send_ipi(&mut self, _: u32) {}

    fn gives_up(&mut self) -> bool {
        std::mem::replace(&mut self.0, true)
    }
}

fn a_frame_is_reused_only_once_no_vcpu_can_reach_it(entries: usize) {
    let user = move |machine: &Machine| {
        machine.shootdown.register(0, 0);
        for _ in 0..entries {
            let _active = machine.shootdown.activate(0, ROOT);
            if machine.is_unmapped.load(Relaxed) == 0 {
                machine.frame.read();
            }
        }
    };
    let initiator = |machine: &Machine| {
        machine.is_unmapped.store(1, Relaxed);
        if machine.shootdown.flush(ROOT, &mut Waiting(false)).is_ok() {
            machine.frame.write();
        }
    };
    race(Machine::default(), user, initiator);
}

//! What the host decides between an exit and the next entry: which level runs, under which
//! intercepts, and on which pages.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use snp::ghcb::{PageState, exit as guest_exit};
use snp_misbehaviour::Kind;

use super::{HOSTILE, acts, is_due, is_on, operand, record, turn_off};
use crate::vcpu::Vcpu;
use crate::vcpu::planes::Activity;
use crate::vcpu::vmcb::exit;

impl Vcpu {
    /// The hook for an exit that has been handled.
    pub fn misbehave_after_exit(&mut self) {
        if HOSTILE.load(Relaxed) {
            self.invent_interrupts();
            self.choose_wrong_level();
            self.remap_page();
        }
    }

    /// The hook for the entry to a level that has been loaded.
    pub fn misbehave_before_entry(&mut self) {
        if !HOSTILE.load(Relaxed) {
            return;
        }
        self.hold_guest_timer();
        let in_plane_zero = self.in_plane_zero();
        let applies = |kind| in_plane_zero && acts(kind);
        let kept = !applies(Kind::RemovedIntercepts);
        for (code, on) in [
            (exit::RDTSC, applies(Kind::RdtscIntercept)),
            (exit::IRET, applies(Kind::IretIntercept)),
            (guest_exit::CPUID, kept),
            (guest_exit::IOIO, kept),
        ] {
            self.control().intercept(code, on);
        }
    }

    /// Whether a request to run `level` is answered without running it.
    pub fn skips_entry(&self, level: u64) -> bool {
        static SKIPPED_LAST: AtomicBool = AtomicBool::new(false);
        level == 0
            && is_on(Kind::SkippedEntries)
            && !SKIPPED_LAST.fetch_not(SeqCst)
            && acts(Kind::SkippedEntries)
    }

    fn choose_wrong_level(&mut self) {
        // VMPL0 takes this exit for PVALIDATE, RMPADJUST and ENCLU: in the middle of a call.
        let in_call = self.in_plane_zero() && self.control().exit_code == exit::INVALID_OPCODE;
        let [first, others @ ..] = &mut self.planes;
        let guest = others.iter_mut().find(|plane| plane.vmsa.is_some());
        if let Some(guest) = guest.filter(|_| in_call && acts(Kind::EarlyReturn)) {
            (first.activity, guest.activity) = (Activity::Stopped, Activity::Runnable);
        } else if matches!(first.activity, Activity::Stopped | Activity::Halted)
            && is_due(Kind::SpuriousEntries)
        {
            record(Kind::SpuriousEntries);
            first.activity = Activity::Runnable;
        }
    }

    /// Acts once, as soon as the guest runs and the page has been validated. As on hardware,
    /// the new page is private but not validated.
    fn remap_page(&mut self) {
        const FILLING: u64 = 0xA5A5_A5A5_A5A5_A5A5;
        let Some(address) = operand(Kind::RemappedPage).filter(|_| !self.in_plane_zero()) else {
            return;
        };
        let mut memory = self.machine.memory.lock();
        if !memory.is_validated(address) {
            return;
        }
        turn_off(Kind::RemappedPage);
        record(Kind::RemappedPage);
        let outcome = memory.convert(address, PageState::Shared).and_then(|()| {
            (memory.shared(address)?.iter()).for_each(|word| word.store(FILLING, Relaxed));
            memory.convert(address, PageState::Private)
        });
        outcome.unwrap_or_else(|why| self.stop_at(why));
    }
}

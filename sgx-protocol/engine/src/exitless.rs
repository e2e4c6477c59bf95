//! SERVE: enters enclaves for other vCPUs, which post their requests in a mailbox.
//!
//! Each is an ENTER with all its checks. Only the vector registers take another way, through
//! guest memory instead of the calling vCPU.

use core::mem::offset_of;
use core::sync::atomic::{Ordering::SeqCst, fence};

use nestedsgx_abi::code::Detail;
use nestedsgx_abi::exitless::{
    MAILBOX_VECTORS, MAILBOX_VECTORS_SIZE, Mailbox, SERVE_MAX_EXTRA_TICKS, Serve,
};
use zerocopy::IntoBytes;

use crate::arch::{PAGE_SIZE, XsaveArea, is_page_aligned};
use crate::enclave::Layout;
use crate::engine::Engine;
use crate::error::{Result, check};
use crate::platform::Platform;

const POSTED: u64 = offset_of!(Mailbox, posted) as u64;
const TAKEN: u64 = offset_of!(Mailbox, taken) as u64;
const ANSWERED: u64 = offset_of!(Mailbox, answered) as u64;
const COMPONENTS: u64 = offset_of!(Mailbox, components) as u64;
const ENTER: u64 = offset_of!(Mailbox, enter) as u64;
const VECTORS: u64 = MAILBOX_VECTORS as u64;

/// x87, SSE and AVX, which are all that pass into and out of an enclave.
const PASSED: u64 = 0x7;

/// Leaves only the components that pass in the header of an XSAVE area.
fn hide_others(area: &mut [u8], xfrm: u64) {
    const XSTATE_BV: usize = 512;
    let present = u64::from(area[XSTATE_BV]) & xfrm & PASSED;
    area[XSTATE_BV..][..size_of::<u64>()].copy_from_slice(present.as_bytes());
}

/// How much of an enclave's XSAVE area holds components that pass.
fn passed_size(layout: &Layout) -> usize {
    layout.xsave_size.min(MAILBOX_VECTORS_SIZE as usize)
}

impl<P: Platform> Engine<P> {
    pub(crate) fn serve_mailbox(&self, cpu: &mut P::Cpu, request: &mut Serve) -> Result {
        let mailbox = request.mailbox;
        check(is_page_aligned(mailbox), Detail::ALIGNMENT)?;
        check(
            request.extra_ticks <= SERVE_MAX_EXTRA_TICKS,
            Detail::SERVE_TICKS,
        )?;
        request.served = 0;
        let mut taken = self.read_guest(mailbox + TAKEN)?;
        for ticks_left in (0..=request.extra_ticks).rev() {
            let before = request.served;
            self.serve_until_tick(cpu, mailbox, &mut taken, &mut request.served)?;
            if ticks_left == 0 || request.served == before {
                break;
            }
            self.platform.forget_tick(cpu);
        }
        Ok(())
    }

    /// Looks into the mailbox at least once. `taken` is the last ticket that was seen there.
    fn serve_until_tick(
        &self,
        cpu: &mut P::Cpu,
        mailbox: u64,
        taken: &mut u64,
        served: &mut u32,
    ) -> Result {
        let write = |field, ticket: u64| {
            self.platform
                .write_guest(mailbox + field, ticket.as_bytes())
        };
        loop {
            let ticket: u64 = self.read_guest(mailbox + POSTED)?;
            if ticket != 0 && ticket != *taken {
                *taken = ticket;
                write(TAKEN, ticket)?;
                // Either this sees a withdrawal, or the guest sees the ticket taken.
                fence(SeqCst);
                if self.read_guest(mailbox + POSTED) == Ok(ticket) {
                    // A block of the wrong size is left as it is, like one that was withdrawn.
                    _ = self.serve(cpu, mailbox + ENTER, |engine, cpu, enter| {
                        *served = served.saturating_add(1);
                        engine.enter_with(cpu, enter, Some(mailbox))
                    });
                }
                write(ANSWERED, ticket)?;
            }
            if self.platform.tick_elapsed(cpu) {
                return Ok(());
            }
            core::hint::spin_loop();
        }
    }

    /// EENTER: loads the vector registers in a mailbox, and resets any others. Returns false,
    /// with nothing loaded, if they cannot be read or XRSTOR would refuse them.
    #[inline(never)]
    pub(crate) fn import_posted(&self, cpu: &mut P::Cpu, mailbox: u64, layout: &Layout) -> bool {
        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..layout.xsave_size];
        let read = (self.platform).read_guest(mailbox + VECTORS, &mut area[..passed_size(layout)]);
        hide_others(area, layout.xfrm);
        read.is_ok() && self.platform.restore_vectors(cpu, layout.xfrm, area)
    }

    /// EEXIT: gives the vector registers back. If the guest has taken the page away, it misses them.
    #[inline(never)]
    pub(crate) fn export_posted(&self, cpu: &mut P::Cpu, mailbox: u64, layout: &Layout) {
        let mut area = XsaveArea([0; PAGE_SIZE]);
        let area = &mut area.0[..layout.xsave_size];
        self.platform.save_vectors(cpu, area);
        hide_others(area, layout.xfrm);
        let components = layout.xfrm & PASSED;
        _ = (self.platform).write_guest(mailbox + VECTORS, &area[..passed_size(layout)]);
        _ = (self.platform).write_guest(mailbox + COMPONENTS, components.as_bytes());
    }
}

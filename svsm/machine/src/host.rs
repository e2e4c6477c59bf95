//! Requests to the host that fit the GHCB MSR.

use core::arch::asm;

use snp::ghcb::{Features, MSR_GHCB, PageState, StateChange, VERSION, request};
use snp::rmp::PageSize;
use x86_64::registers::model_specific::Msr;

/// Why the monitor ends the VM, in the specification's general reason set.
#[derive(Clone, Copy)]
pub enum Reason {
    /// Any fatal error. The console has more.
    General = 0,
    /// The host does not speak version 2 of the GHCB protocol.
    Protocol = 1,
    /// The host lacks SNP, AP creation, restricted injection, the APIC ID list or VMPLs.
    Features = 2,
}

/// Makes a request and returns the reply.
///
/// Ring 3 can execute VMGEXIT too. So the MSR is left holding a reply or a page's address, and
/// [`crate::ghcb`] leaves no valid request on that page.
pub(crate) fn call(request: u64) -> u64 {
    let mut msr = Msr::new(MSR_GHCB);
    // SAFETY: the host can change only the MSR and shared pages, which the monitor distrusts.
    unsafe {
        msr.write(request);
        asm!("rep vmmcall");
        msr.read()
    }
}

/// Ends the VM. A host that declines gets no further instruction from this vCPU.
pub fn terminate(reason: Reason) -> ! {
    loop {
        call(request::TERMINATE | (reason as u64) << 16);
    }
}

/// Ends the VM unless the host offers all that the monitor needs.
pub(crate) fn check_protocol() {
    let info = call(request::INFO);
    if info & request::MASK != 1 || !((info >> 32) as u16..=(info >> 48) as u16).contains(&VERSION)
    {
        terminate(Reason::Protocol);
    }
    if !Features::from_bits_truncate(call(request::FEATURES) >> 12).is_all() {
        terminate(Reason::Features);
    }
}

/// Asks the host to change the state of one small page.
pub fn set_page_state(address: u64, state: PageState) {
    let reply = call(
        StateChange {
            address,
            size: PageSize::Small,
            state,
        }
        .encode()
            | request::PAGE_STATE,
    );
    assert!(
        reply == request::PAGE_STATE + 1,
        "the host does not convert the page at {address:#x}"
    );
}

/// Lets another level run. Returns when the host runs the monitor again, for whatever reason.
pub fn run_vmpl(vmpl: u8) {
    call(request::RUN_VMPL | u64::from(vmpl) << 32);
}

/// Sleeps until the host runs the monitor again.
pub fn halt() {
    x86_64::instructions::hlt();
}

//! The NestedSGX monitor: an SVSM that starts OVMF at VMPL2 and runs enclaves for it.

#![no_std]
#![no_main]

extern crate alloc;

mod boot;
mod firmware;
mod hardware;
mod platform;
mod psp;
mod simd;

use sgx_protocol::Engine;
use snp::svsm::{CORE_PROTOCOL, Error};
use spin::Once;
use svsm_core::vcpus::Register;
use svsm_core::{GUEST_FEATURES, GUEST_VMPL};
use svsm_machine::{Cpu, host};

use hardware::{Call, Guest};
use platform::{Caller, Monitor};

static GUEST: Once<Guest> = Once::new();
static ENGINE: Once<Engine<Monitor>> = Once::new();

svsm_machine::entry!(main);

fn main(mut cpu: Cpu) -> ! {
    if cpu.index() == 0 {
        boot::boot(&mut cpu);
    }
    serve(Caller::new(cpu), GUEST.wait(), ENGINE.wait())
}

/// Alternates with the guest on one vCPU. The host decides when the monitor runs, so each
/// turn finds out for itself whether there is a call.
fn serve(mut caller: Caller, guest: &'static Guest, engine: &Engine<Monitor>) -> ! {
    let index = caller.cpu.index();
    // KVM fails a vCPU that asks for a level before it has been given a VMSA for it.
    let mut host_knows_guest = false;
    loop {
        caller.cpu.begin_turn();
        if let Some(call) = guest.take_call(index) {
            host_knows_guest = true;
            dispatch(&mut caller, call, guest, engine);
        } else if let Some(vmsa) = guest.vmsa(index) {
            if !core::mem::replace(&mut host_knows_guest, true) {
                let apic_id = caller.cpu.apic_id();
                caller
                    .cpu
                    .ghcb
                    .register_vmsa(apic_id, GUEST_VMPL, vmsa, GUEST_FEATURES);
            }
        } else {
            host::halt();
            continue;
        }
        host::run_vmpl(GUEST_VMPL);
    }
}

fn dispatch(caller: &mut Caller, call: Call, guest: &Guest, engine: &Engine<Monitor>) {
    let rax = call.register(Register::Rax);
    let (protocol, number) = ((rax >> 32) as u32, rax as u32);
    match protocol {
        CORE_PROTOCOL => {
            let others = [(sgx_protocol::PROTOCOL, sgx_protocol::VERSIONS)];
            let result = guest.core_call(caller.cpu.index(), number, &call, &others);
            call.finish(result);
        }
        sgx_protocol::PROTOCOL => {
            let rcx = call.register(Register::Rcx);
            caller.answer(call, |caller| {
                engine
                    .call(caller, number, rcx)
                    .map_err(|error| Error(error as u32))
            });
        }
        _ => call.finish(Err(Error::UNSUPPORTED_PROTOCOL)),
    }
}

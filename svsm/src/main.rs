//! The NestedSGX monitor, which runs Intel SGX enclaves in an AMD SEV-SNP VM.
//!
//! The monitor is an SVSM (Secure VM Service Module). It runs at VMPL0, the most privileged of the
//! VM's four privilege levels, starts the UEFI firmware OVMF at VMPL2, and then serves the calls of
//! the *guest*, which is OVMF and later Linux. Neither the guest nor the *host*, the hypervisor, is
//! trusted. A VMSA (VM save area) holds the registers of one vCPU at one VMPL, and the EPC (enclave
//! page cache) is the memory for enclaves.
//!
//! This crate holds the boot and the main loop, and connects the protocols to the hardware. See
//! docs/design/monitor.md.

#![no_std]
#![no_main]

extern crate alloc;

mod boot;
mod compartment;
mod critical_section;
mod hardware;
mod ovmf;
mod protocols;
mod psp;
mod ring3;
mod services;
mod sgx;
mod simd;
mod vcpu;

use spin::Once;
use svsm_core::Level;
use svsm_machine::{Cpu, host};

use vcpu::{Dispatcher, Vcpu};

static DISPATCHER: Once<Dispatcher> = Once::new();

svsm_machine::entry!(main);

fn main(cpu: Cpu) -> ! {
    let mut vcpu = Vcpu::new(cpu);
    if vcpu.cpu.index() == 0 {
        DISPATCHER.call_once(|| boot::boot(&mut vcpu));
        // The boot has left copies of keys on the stack.
        vcpu.cpu.wipe_unused_stack();
    }
    serve(&mut vcpu, DISPATCHER.wait())
}

/// The main loop of one vCPU: serve a call if there is one, then switch to the guest's VMPL. The
/// host can run the monitor at any time, so being resumed does not mean that a call is pending.
fn serve(vcpu: &mut Vcpu, dispatcher: &Dispatcher) -> ! {
    let (index, guest) = (vcpu.cpu.index(), dispatcher.guest);
    let Level { vmpl, features } = Level::GUEST;
    // KVM fails a vCPU that asks to switch to a VMPL for which KVM has no VMSA yet. A call from the
    // guest proves that KVM has one. Otherwise the monitor registers the VMSA before the first
    // switch.
    let mut host_knows_guest = false;
    loop {
        vcpu.cpu.begin_turn();
        if let Some(caller) = guest.take_call(index) {
            host_knows_guest = true;
            vcpu.answer(caller, dispatcher);
        } else if let Some(vmsa) = guest.vmsa(index) {
            if !core::mem::replace(&mut host_knows_guest, true) {
                let apic_id = vcpu.cpu.apic_id();
                (vcpu.cpu.ghcb).register_vmsa(apic_id, vmpl, vmsa.0, features);
            }
        } else {
            // This vCPU has no guest VMSA, so it sleeps until the guest's AP Creation request to
            // the host wakes it. A request that comes just before the HLT is missed: see
            // docs/design/monitor.md. Polling is no remedy, because it would start a VMSA that the
            // guest has registered with CREATE_VCPU but has not yet asked the host to run.
            host::halt();
            continue;
        }
        host::run_vmpl(vmpl);
    }
}

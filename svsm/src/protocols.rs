//! The protocols that the monitor serves besides the core protocol.

use alloc::boxed::Box;
use alloc::vec;

use svsm_api::protocol::Protocol;
use svsm_attestation::Attestation;
use svsm_mm::Pool;

use crate::services::Services;
use crate::sgx;
use crate::vcpu::Vcpu;

type Entry = &'static dyn Protocol<Vcpu>;

/// Makes each protocol, for good.
pub fn start(services: Services, epc: Pool) -> &'static [Entry] {
    // A further protocol takes one line in this list.
    let mut protocols = vec![
        keep(sgx::protocol(services, epc)), //
    ];
    // It comes last because it reports on all the others.
    protocols.push(keep(Attestation::new(services, protocols.clone().leak())));
    protocols.leak()
}

fn keep(protocol: impl Protocol<Vcpu> + 'static) -> Entry {
    Box::leak(Box::new(protocol))
}

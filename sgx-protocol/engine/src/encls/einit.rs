//! EINIT, which gives an enclave its identity and lets it run (SDM 39.1.3).

use nestedsgx_abi::call::Einit;
use sgx_isa::Sigstruct;
use spin::mutex::SpinMutex;
use svsm_api::address::Gpa;

use crate::arch::sigstruct::{self, RsaHeap};
use crate::error::Result;
use crate::machine::Machine;
use crate::request::read_guest_page;
use crate::state::enclave::Enclaves;
use crate::state::table::Handle;

pub fn einit<M: Machine>(
    machine: &M,
    cpu: &mut M::Cpu,
    enclaves: &Enclaves<M>,
    rsa_heap: &SpinMutex<RsaHeap>,
    request: &mut Einit,
) -> Result {
    let handle = Handle::new(request.enclave);
    enclaves.check(handle)?;
    let mut bytes = [0; Sigstruct::UNPADDED_SIZE];
    read_guest_page(machine, Gpa(request.sigstruct), &mut bytes)?;
    let sigstruct = Sigstruct::try_copy_from(&bytes).expect("the length is right");
    sigstruct::check_format(&sigstruct)?;
    (machine.lock_until_tick(cpu, rsa_heap)?).check_signature(&sigstruct)?;

    let enclave = enclaves.lock(machine, cpu, handle)?;
    enclave.check_uninitialized()?;
    let secs = enclave.secs_page().load(machine, 0);
    let secs = sigstruct::identify(&sigstruct, secs, enclave.measurement.value())?;
    enclave.initialize(machine, &secs);
    Ok(())
}

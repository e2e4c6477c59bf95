//! Has the enclave seal a text and open it again, with Teaclave's stock runtime.

extern crate sgx_types;
extern crate sgx_urts;

use std::env;

use sgx_types::error::SgxStatus;
use sgx_types::types::EnclaveId;
use sgx_urts::enclave::SgxEnclave;

// Generated from enclave.edl.
extern "C" {
    fn seal_and_open(
        enclave: EnclaveId,
        inside: &mut SgxStatus,
        text: *const u8,
        length: usize,
    ) -> SgxStatus;
}

fn main() -> Result<(), String> {
    let arguments: Vec<_> = env::args().collect();
    let [_, path, text] = &arguments[..] else {
        return Err("usage: app ENCLAVE TEXT".into());
    };
    let debug = false;
    let enclave = SgxEnclave::create(path, debug).map_err(|error| format!("{path}: {error}"))?;

    let mut inside = SgxStatus::Success;
    // SAFETY: the pointer and the length are those of `text`, which outlives the call.
    let entry = unsafe { seal_and_open(enclave.eid(), &mut inside, text.as_ptr(), text.len()) };
    match (entry, inside) {
        (SgxStatus::Success, SgxStatus::Success) => Ok(()),
        (SgxStatus::Success, error) | (error, _) => Err(format!("seal_and_open: {error}")),
    }
}

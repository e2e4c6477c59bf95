//! The commands that this program sends to the TPM itself.

use tpm2_protocol::TpmResult;
use tpm2_protocol::frame::{TpmFrame, TpmResponse};

use crate::libtpms::Tpm;

/// Sends a command that must succeed. Each handle gets the empty password.
pub fn send<'a>(
    tpm: &'a mut Tpm,
    locality: u32,
    command: &impl TpmFrame,
) -> TpmResult<&'a TpmResponse> {
    let mut bytes = tpm_commands::encode(command)?;
    let response = TpmResponse::cast(tpm.execute(locality, &mut bytes))?;
    assert!(response.rc()?.value() == 0);
    Ok(response)
}

//! The commands that this program sends to the TPM itself.

use alloc::vec;
use alloc::vec::Vec;

use tpm2_protocol::data::{TpmAlgId, TpmRh, TpmSt, TpmsAuthCommand, TpmsPcrSelection};
use tpm2_protocol::frame::{TpmFrame, TpmResponse, tpm_marshal_command};
use tpm2_protocol::{TpmResult, TpmWriter};

use crate::libtpms::Tpm;

/// The PCRs of one bank whose bits are set in `pcrs`.
pub fn selection(hash: TpmAlgId, pcrs: u32) -> TpmResult<TpmsPcrSelection> {
    let pcr_select = pcrs.to_le_bytes()[..3].try_into()?;
    Ok(TpmsPcrSelection { hash, pcr_select })
}

/// Sends a command that must succeed. Each handle gets the empty password.
pub fn send<'a>(
    tpm: &'a mut Tpm,
    locality: u32,
    command: &impl TpmFrame,
) -> TpmResult<&'a TpmResponse> {
    let password = TpmsAuthCommand {
        session_handle: TpmRh::Pw.value().into(),
        ..TpmsAuthCommand::default()
    };
    let sessions = vec![password; command.handles()];
    let tag = if sessions.is_empty() {
        TpmSt::NoSessions
    } else {
        TpmSt::Sessions
    };
    let mut bytes = marshal(|writer| tpm_marshal_command(command, tag, &sessions, writer))?;
    let response = TpmResponse::cast(tpm.execute(locality, &mut bytes))?;
    assert!(response.rc()?.value() == 0);
    Ok(response)
}

pub fn marshal(write: impl FnOnce(&mut TpmWriter) -> TpmResult<()>) -> TpmResult<Vec<u8>> {
    let mut buffer = [0; 1024];
    let mut writer = TpmWriter::new(&mut buffer);
    write(&mut writer)?;
    Ok(writer.as_bytes().into())
}

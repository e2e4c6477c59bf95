//! Encodes TPM 2.0 commands and their selections of PCRs.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::vec;
use alloc::vec::Vec;

use tpm2_protocol::constant::TPM_MAX_COMMAND_SIZE;
use tpm2_protocol::data::{
    TpmAlgId, TpmRh, TpmSt, TpmlPcrSelection, TpmsAuthCommand, TpmsPcrSelection,
};
use tpm2_protocol::frame::{TpmFrame, tpm_marshal_command};
use tpm2_protocol::{TpmResult, TpmWriter};

/// The PCRs of one bank whose bits are set in `pcrs`.
pub fn bank(hash: TpmAlgId, pcrs: u32) -> TpmResult<TpmsPcrSelection> {
    let pcr_select = pcrs.to_le_bytes()[..3].try_into()?;
    Ok(TpmsPcrSelection { hash, pcr_select })
}

/// A list with the SHA-256 bank alone, and in it the PCRs whose bits are set in `pcrs`.
pub fn sha256_pcrs(pcrs: u32) -> TpmResult<TpmlPcrSelection> {
    let mut banks = TpmlPcrSelection::new();
    banks.try_push(bank(TpmAlgId::Sha256, pcrs)?)?;
    Ok(banks)
}

/// The bytes of a command in which each handle has the empty password.
pub fn encode(command: &impl TpmFrame) -> TpmResult<Vec<u8>> {
    let password = TpmsAuthCommand {
        session_handle: TpmRh::Pw.value().into(),
        ..TpmsAuthCommand::default()
    };
    let (tag, sessions) = match command.handles() {
        0 => (TpmSt::NoSessions, Vec::new()),
        count => (TpmSt::Sessions, vec![password; count]),
    };
    marshal(|writer| tpm_marshal_command(command, tag, &sessions, writer))
}

/// The bytes that `write` writes.
pub fn marshal(write: impl FnOnce(&mut TpmWriter) -> TpmResult<()>) -> TpmResult<Vec<u8>> {
    let mut buffer = [0; TPM_MAX_COMMAND_SIZE];
    let mut writer = TpmWriter::new(&mut buffer);
    write(&mut writer)?;
    Ok(writer.as_bytes().into())
}

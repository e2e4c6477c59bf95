//! Records what had been measured when the firmware handed the machine to the kernel.
//!
//! A PCR shows the order of its own events, but not whether they came before those of another. Code
//! that was started without a measurement could therefore add the missing ones itself. So when OVMF
//! measures ExitBootServices, which precedes all code of an initrd, the values of PCRs 4 and 9 are
//! extended into PCR 17. The guest has only locality 0, from which that PCR cannot be changed.
//!
//! The digest of the image's kernel loader is extended into PCR 17 ahead of those two values. It tells
//! a verifier which program must have been the first in PCR 4, so that it needs no list of loaders.

use sha2::{Digest, Sha256};
use tpm2_protocol::TpmResult;
use tpm2_protocol::data::{TpmAlgId, TpmlDigestValues, TpmtHa, TpmuHa};
use tpm2_protocol::frame::{
    TpmCommand, TpmPcrExtendCommand, TpmPcrReadCommand, TpmPcrReadResponse,
};

use crate::commands::send;
use crate::libtpms::Tpm;

/// The PCRs of the kernel, and of its command line and initrd.
const RECORDED: u32 = 1 << 4 | 1 << 9;
const RECORD: u32 = 17;
/// The locality of a platform's own root of trust.
const LOCALITY: u32 = 4;

/// `svsm-pack` writes this into the image.
#[unsafe(link_section = ".loader_digest")]
static LOADER_DIGEST: [u8; 32] = [0; 32];

/// Whether `command` is OVMF's measurement of ExitBootServices (`OnExitBootServices` in Tcg2Dxe.c).
pub fn is_announced_by(command: &[u8]) -> bool {
    const PCR: u32 = 5;
    let event = Sha256::digest("Exit Boot Services Invocation");
    let extension =
        TpmCommand::cast(command).and_then(TpmCommand::unmarshal::<TpmPcrExtendCommand>);
    extension.is_ok_and(|it| {
        it.handles[0].value() == PCR && it.digests.iter().any(|it| *it.digest == *event)
    })
}

pub fn record(tpm: &mut Tpm) -> TpmResult<()> {
    let read = TpmPcrReadCommand {
        handles: [],
        pcr_selection_in: tpm_commands::sha256_pcrs(RECORDED)?,
    };
    let answer: TpmPcrReadResponse = send(tpm, 0, &read)?.unmarshal()?;
    // SAFETY: it is an ordinary static. The read is volatile because the compiler expects zeros.
    let loader = unsafe { (&raw const LOADER_DIGEST).read_volatile() };
    let values = answer.pcr_values.iter().map(|value| &value[..]);
    for value in [&loader[..]].into_iter().chain(values) {
        let mut digests = TpmlDigestValues::new();
        digests.try_push(TpmtHa {
            hash_alg: TpmAlgId::Sha256,
            digest: TpmuHa::Digest(value.try_into()?),
        })?;
        let handles = [RECORD.into()];
        send(tpm, LOCALITY, &TpmPcrExtendCommand { handles, digests })?;
    }
    Ok(())
}

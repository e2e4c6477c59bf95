//! The guest's TPM, through Linux's resource manager. That flushes our key when the file is closed.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use nestedsgx_verifier::boot::{Digest, selection};
use nestedsgx_verifier::{Hex, Nonce};
use tpm_commands::{encode, marshal, sha256_pcrs};
use tpm2_protocol::TpmMarshal;
use tpm2_protocol::constant::TPM_MAX_COMMAND_SIZE;
use tpm2_protocol::data::{Tpm2bPublic, TpmRh, TpmtPublic, TpmuPublicId};
use tpm2_protocol::frame::{
    TpmCreatePrimaryCommand, TpmCreatePrimaryResponse, TpmFrame, TpmPcrReadCommand,
    TpmPcrReadResponse, TpmQuoteCommand, TpmQuoteResponse, TpmResponse, TpmUnmarshalBody,
};

const DEVICE: &str = "/dev/tpmrm0";

pub(super) struct Tpm(File);

impl Tpm {
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open(DEVICE);
        file.map(Self).map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!(
                "there is no {DEVICE}; run this in a guest that was started with --tpm, and that has loaded \
                 the module tpm_svsm or nestedsgx_tpm"
            ),
            _ => anyhow!(error).context(format!("cannot open {DEVICE}")),
        })
    }

    /// Has the primary key with this public area quote the PCRs. Returns the quote and its signature.
    pub fn quote(&mut self, key: TpmtPublic, nonce: &Nonce) -> Result<(Vec<u8>, Vec<u8>)> {
        let template = TpmtPublic {
            unique: TpmuPublicId::Ecc(Default::default()),
            ..key.clone()
        };
        let created: TpmCreatePrimaryResponse = self
            .send(&TpmCreatePrimaryCommand {
                handles: [TpmRh::Endorsement.value().into()],
                in_public: Tpm2bPublic { inner: template },
                in_sensitive: Default::default(),
                outside_info: Default::default(),
                creation_pcr: Default::default(),
            })
            .context(
                "cannot load the attestation key; the endorsement hierarchy must have no password",
            )?;
        ensure!(
            created.out_public.inner == key,
            "{DEVICE} is not the TPM that the monitor vouches for"
        );
        let answer: TpmQuoteResponse = self.send(&TpmQuoteCommand {
            handles: created.handles,
            qualifying_data: nonce[..].try_into()?,
            in_scheme: Default::default(),
            pcr_select: selection(),
        })?;
        Ok((
            marshal(|writer| answer.quoted.inner.marshal(writer))?,
            marshal(|writer| answer.signature.marshal(writer))?,
        ))
    }

    pub fn pcr(&mut self, index: usize) -> Result<Digest> {
        let answer: TpmPcrReadResponse = self.send(&TpmPcrReadCommand {
            handles: [],
            pcr_selection_in: sha256_pcrs(1 << index)?,
        })?;
        let value = answer
            .pcr_values
            .first()
            .and_then(|value| value[..].try_into().ok());
        value.map(Hex).context("the TPM has no SHA-256 bank")
    }

    /// Each handle of the command gets the empty password.
    fn send<Answer: TpmUnmarshalBody>(&mut self, command: &impl TpmFrame) -> Result<Answer> {
        let bytes = encode(command)?;
        let mut buffer = [0; TPM_MAX_COMMAND_SIZE];
        let length = (self.0.write_all(&bytes).and_then(|()| self.0.read(&mut buffer)))
            .context("the TPM does not answer; if it has ended, the monitor has said why on the serial console")?;
        let response = TpmResponse::cast(&buffer[..length])?;
        let code = response.rc()?;
        ensure!(
            code.value() == 0,
            "the TPM answers {} with {code}",
            command.cc()
        );
        Ok(response.unmarshal()?)
    }
}

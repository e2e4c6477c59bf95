//! The file that `nestedsgx attest-boot` writes: one JSON object, with its binary fields in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::{Digest, PCR_COUNT};
use crate::input::object::{self, base64};
use crate::{Refusal, input};

const FORMAT: &str = "NestedSGX boot evidence 1";

/// What a guest says of its boot. Nothing in it has been verified.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Evidence {
    /// The monitor's SNP report on all its services.
    #[serde(deserialize_with = "base64")]
    pub report: Vec<u8>,
    /// The services manifest that the report covers, which has the TPM's keys.
    #[serde(deserialize_with = "base64")]
    pub manifest: Vec<u8>,
    /// The certificates for the report as concatenated DER. There may be none.
    #[serde(default, deserialize_with = "base64")]
    pub cert_chain: Vec<u8>,
    /// The TPM's quote of the PCRs, a TPMS_ATTEST.
    #[serde(deserialize_with = "base64")]
    pub tpm_quote: Vec<u8>,
    /// The signature of that quote, a TPMT_SIGNATURE.
    #[serde(deserialize_with = "base64")]
    pub tpm_signature: Vec<u8>,
    /// The values of PCRs 0 to 9.
    pub pcrs: [Digest; PCR_COUNT],
    /// The value of [PCR 17](super::HANDOVER_PCR), which the quote covers too.
    pub pcr17: Digest,
    /// The firmware's event log, as Linux gives it.
    #[serde(deserialize_with = "base64")]
    pub event_log: Vec<u8>,
    /// The guest's `/proc/cmdline`. A refusal shows it if it is what was measured.
    #[serde(default)]
    pub proc_cmdline: String,
}

impl Evidence {
    /// Parses the contents of a file of at most [`input::MAX_SIZE`] bytes.
    pub fn parse(file: &[u8]) -> Result<Self, Refusal> {
        const HINT: &str = "Give the whole file that `nestedsgx attest-boot` has written.";
        input::check_size(file)?;
        object::parse(file, "evidence of a boot", FORMAT).map_err(|refusal| refusal.hint(HINT))
    }

    /// The contents of a file.
    pub fn to_json(&self) -> String {
        let encode = |bytes| BASE64_STANDARD.encode(bytes);
        let mut fields = json!({
            "format": FORMAT,
            "report": encode(&self.report),
            "manifest": encode(&self.manifest),
            "tpm_quote": encode(&self.tpm_quote),
            "tpm_signature": encode(&self.tpm_signature),
            "pcrs": self.pcrs.map(|pcr| pcr.to_string()),
            "pcr17": self.pcr17.to_string(),
            "event_log": encode(&self.event_log),
            "proc_cmdline": self.proc_cmdline,
        });
        if !self.cert_chain.is_empty() {
            fields["cert_chain"] = encode(&self.cert_chain).into();
        }
        format!("{fields:#}\n")
    }
}

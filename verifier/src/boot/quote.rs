//! The TPM's quote of its PCRs, and the key that signs it.

use p384::ecdsa::signature::Verifier;
use p384::ecdsa::{Signature, VerifyingKey};
use sha2::{Digest as _, Sha384};
use tpm2_protocol::TpmUnmarshal;
use tpm2_protocol::data::{
    TpmlPcrSelection, TpmsAttest, TpmtPublic, TpmtSignature, TpmuAttest, TpmuPublicId,
    TpmuSignature,
};

use super::{Evidence, HANDOVER_PCR, PCR_COUNT};
use crate::services::{self, ATTESTATION_KEY};
use crate::{Hex, Link, Nonce, Reason, Refusal};

/// Begins the manifest of the attestation key's service. The key's TPMT_PUBLIC follows.
const KEY_TAG: &[u8] = b"NestedSGX AK v1\0";

/// The PCRs that a quote must cover.
pub fn selection() -> TpmlPcrSelection {
    let first_pcrs = (1 << PCR_COUNT) - 1;
    tpm_commands::sha256_pcrs(first_pcrs | 1 << HANDOVER_PCR).expect("one bank of 24 PCRs fits")
}

fn no_tpm() -> Refusal {
    Refusal::new(
        Reason::NoTpm,
        Link::Monitor,
        "the monitor vouches for no TPM",
    )
    .hint("Whoever runs the VM must start it with --tpm.")
}

/// One service's part of a services manifest.
pub(super) fn manifest_of(manifest: &[u8], guid: &str) -> Result<Vec<u8>, Refusal> {
    let mut services = services::list(manifest).into_iter().flatten();
    let service = services.find(|service| service.guid == guid);
    service.map(|service| service.manifest).ok_or_else(no_tpm)
}

/// The public area of the key that signs the TPM's quotes, from a services manifest.
pub fn attestation_key(manifest: &[u8]) -> Result<TpmtPublic, Refusal> {
    let own = manifest_of(manifest, ATTESTATION_KEY)?;
    whole(
        own.strip_prefix(KEY_TAG).ok_or_else(no_tpm)?,
        "attestation key",
    )
}

/// Parses a structure of the TPM's that fills `bytes`.
fn whole<T: TpmUnmarshal>(bytes: &[u8], what: &str) -> Result<T, Refusal> {
    let problem = match T::unmarshal(bytes) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} more bytes follow it", rest.len()),
        Err(error) => error.to_string(),
    };
    Err(Refusal::malformed(format!(
        "the TPM's {what} is damaged: {problem}"
    )))
}

/// A number of P-384 with the leading zeros that the TPM may leave out.
fn padded(number: &[u8]) -> Option<[u8; 48]> {
    let mut bytes = [0; 48];
    bytes[48usize.checked_sub(number.len())?..].copy_from_slice(number);
    Some(bytes)
}

pub(super) struct Quote<'a> {
    signed: &'a [u8],
    /// Parsing has checked TPM_GENERATED_VALUE. A restricted key signs nothing from outside the TPM
    /// that begins with it.
    attest: TpmsAttest,
    signature: TpmtSignature,
}

impl<'a> Quote<'a> {
    pub fn parse(evidence: &'a Evidence) -> Result<Self, Refusal> {
        Ok(Self {
            signed: &evidence.tpm_quote,
            attest: whole(&evidence.tpm_quote, "quote")?,
            signature: whole(&evidence.tpm_signature, "signature")?,
        })
    }

    pub fn check_nonce(&self, nonce: &Nonce) -> Result<(), Refusal> {
        if *self.attest.extra_data == *nonce {
            return Ok(());
        }
        let message = "the evidence was made for another nonce, so it may be a replay";
        Err(Refusal::new(Reason::NonceMismatch, Link::Tpm, message)
            .values(Hex(*nonce), hex::encode(self.attest.extra_data)))
    }

    pub fn check_signature(&self, key: &TpmtPublic) -> Result<(), Refusal> {
        self.verify(key).ok_or_else(|| {
            let message = "the TPM that the monitor vouches for did not sign this quote";
            Refusal::new(Reason::TpmMismatch, Link::Tpm, message)
                .hint("The quote has been changed, or is from another VM or from another boot.")
        })
    }

    fn verify(&self, key: &TpmtPublic) -> Option<()> {
        const UNCOMPRESSED_POINT: &[u8] = &[4];
        let (TpmuPublicId::Ecc(point), TpmuSignature::Ecdsa(signature)) =
            (&key.unique, &self.signature.signature)
        else {
            return None;
        };
        let point = [UNCOMPRESSED_POINT, &padded(&point.x)?, &padded(&point.y)?].concat();
        let signature = Signature::from_scalars(
            padded(&signature.signature_r)?,
            padded(&signature.signature_s)?,
        );
        let key = VerifyingKey::from_sec1_bytes(&point).ok()?;
        key.verify(self.signed, &signature.ok()?).ok()
    }

    /// Checks that this is a quote of just these PCRs. The guest can have other things signed too.
    pub fn check_pcrs(&self, evidence: &Evidence) -> Result<(), Refusal> {
        // The TPM hashes the values with the algorithm of the key's scheme.
        let values = evidence.pcrs.iter().chain([&evidence.pcr17]);
        let digest = Sha384::digest(Vec::from_iter(values.flat_map(|pcr| pcr.0)));
        match &self.attest.attested {
            TpmuAttest::Quote(quote)
                if quote.pcr_select == selection() && *quote.pcr_digest == *digest =>
            {
                Ok(())
            }
            _ => {
                let message = "the TPM did not quote these values of PCRs 0 to 9 and 17";
                Err(Refusal::new(Reason::PcrMismatch, Link::Tpm, message))
            }
        }
    }
}

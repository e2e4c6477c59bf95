//! Evidence of a guest's measured boot, which [`Verifier::verify_boot`](crate::Verifier::verify_boot)
//! judges. `docs/design/measured-boot.md` gives the reason for each check.

mod event_log;
mod evidence;
mod quote;
mod sequence;

use sha2::{Digest as _, Sha256};

pub use self::evidence::Evidence;
pub use self::quote::{attestation_key, selection};
use crate::services::{self, ENDORSEMENT_KEY};
use crate::{Boot, Claims, Hex, Nonce, Refusal, Requirements, identity, lock};

/// How many PCRs the evidence covers: those of the firmware, of a boot loader and of Linux's stub.
pub const PCR_COUNT: usize = 10;

/// The PCR that only the TPM's own program extends. At ExitBootServices it receives the kernel
/// loader's digest, and then the values of PCRs 4 and 9.
pub const HANDOVER_PCR: usize = 17;

/// A PCR of the SHA-256 bank, or a digest with which one was extended.
pub type Digest = Hex<32>;

/// The value of `pcr` after it has been extended with `digest`.
fn extend(pcr: Digest, digest: &Digest) -> Digest {
    Hex(Sha256::digest([pcr.0, digest.0].as_flattened()).into())
}

/// Checks all that follows the SNP report's own signature and platform.
pub(crate) fn check(
    evidence: &Evidence,
    nonce: &Nonce,
    required: &Requirements,
    claims: &mut Claims,
) -> Result<(), Refusal> {
    // Damage comes before any comparison, so that it is never named as something else.
    let quote = quote::Quote::parse(evidence)?;
    let events = event_log::parse(&evidence.event_log)?;

    quote.check_nonce(nonce)?;
    services::check(&claims.report, nonce, &evidence.manifest)?;
    identity::check_monitor(&claims.report, &required.policy.monitors)?;
    claims.services = services::list(&evidence.manifest);
    quote.check_signature(&attestation_key(&evidence.manifest)?)?;
    quote.check_pcrs(evidence)?;
    event_log::replay(&events, &evidence.pcrs)?;
    let rule = sequence::check(&events, evidence, lock::status(claims), &required.boots)?;

    claims.monitor_name = identity::monitor_name(&claims.report, &required.monitor_names);
    claims.boot = Some(Boot {
        rule: rule.clone(),
        pcrs: evidence.pcrs,
        endorsement_key: quote::manifest_of(&evidence.manifest, ENDORSEMENT_KEY)?,
    });
    Ok(())
}

//! What the firmware checks before it lets a guest run.

use core::fmt;

use p384::ecdsa::{self, VerifyingKey, signature::Verifier};
use snp::id_block::{ECDSA_P384_SHA384, IdAuthentication, IdBlock, PublicKey, Signature};
use snp::message::Vmpck;
use snp::report::GuestPolicy;
use snp::rmp::VMPL_COUNT;
use zerocopy::{FromBytes, IntoBytes};

use crate::reports::FIRMWARE_VERSION;

/// What the host asks the firmware to launch.
#[derive(Clone)]
pub struct Launch {
    /// The guest policy.
    pub policy: u64,
    /// The digest of the image's pages.
    pub measurement: [u8; 48],
    /// The host's own choice, for reports and keys.
    pub host_data: [u8; 32],
    /// The owner's signature, if the image has one.
    pub owner: Option<Owner>,
}

/// An ID block with its keys and signatures.
#[derive(Clone)]
pub struct Owner {
    /// What the owner states.
    pub block: IdBlock,
    /// The proof.
    pub authentication: IdAuthentication,
    /// Whether an author key has signed the ID key.
    pub has_author: bool,
}

/// What is random for each launch.
#[derive(Clone, FromBytes, IntoBytes)]
#[repr(C)]
pub struct LaunchSecrets {
    /// The keys in the secrets page.
    pub vmpck: [Vmpck; VMPL_COUNT],
    /// The root of keys that end with the VM.
    pub vmrk: [u8; 32],
    /// The guest's ID in reports.
    pub report_id: [u8; 32],
}

/// Why the firmware refuses a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchError {
    /// The policy has a wrong reserved bit, or asks for a feature that the chip lacks.
    Policy,
    /// The policy asks for newer firmware.
    FirmwareTooOld,
    /// The ID block has another version.
    BlockVersion,
    /// The ID block names another digest.
    BlockDigest,
    /// The ID block names another policy.
    BlockPolicy,
    /// The ID key did not sign the ID block.
    BlockSignature,
    /// The author key did not sign the ID key.
    AuthorSignature,
}

impl fmt::Display for LaunchError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Policy => "the guest policy is malformed, or asks for what the chip lacks",
            Self::FirmwareTooOld => "the guest policy asks for newer firmware",
            Self::BlockVersion => "the ID block has an unknown version",
            Self::BlockDigest => "the ID block is for another measurement",
            Self::BlockPolicy => "the ID block is for another guest policy",
            Self::BlockSignature => "the ID key did not sign this ID block and guest policy",
            Self::AuthorSignature => "the author key did not sign the ID key",
        })
    }
}

impl Launch {
    pub(crate) fn check(&self) -> Result<(), LaunchError> {
        let flags = GuestPolicy::from_bits(self.policy & !0xFFFF);
        let well_formed = flags.is_some_and(|flags| flags.contains(GuestPolicy::RESERVED_ONE));
        require(well_formed, LaunchError::Policy)?;
        let [minor, major, ..] = self.policy.to_le_bytes();
        require(
            (major, minor) <= (FIRMWARE_VERSION.major, FIRMWARE_VERSION.minor),
            LaunchError::FirmwareTooOld,
        )?;
        self.owner.iter().try_for_each(|owner| owner.check(self))
    }
}

impl Owner {
    fn check(&self, launch: &Launch) -> Result<(), LaunchError> {
        let (block, proof) = (&self.block, &self.authentication);
        require(block.version == IdBlock::VERSION, LaunchError::BlockVersion)?;
        require(
            block.launch_digest == launch.measurement,
            LaunchError::BlockDigest,
        )?;
        require(block.policy == launch.policy, LaunchError::BlockPolicy)?;
        verify(
            proof.id_key_algorithm,
            &proof.id_key,
            block.as_bytes(),
            &proof.id_block_signature,
        )
        .ok_or(LaunchError::BlockSignature)?;
        if self.has_author {
            verify(
                proof.author_key_algorithm,
                &proof.author_key,
                proof.id_key.as_bytes(),
                &proof.id_key_signature,
            )
            .ok_or(LaunchError::AuthorSignature)?;
        }
        Ok(())
    }
}

fn require(condition: bool, otherwise: LaunchError) -> Result<(), LaunchError> {
    condition.then_some(()).ok_or(otherwise)
}

fn verify(algorithm: u32, key: &PublicKey, message: &[u8], signature: &Signature) -> Option<()> {
    let pair = key.pair().filter(|_| algorithm == ECDSA_P384_SHA384)?;
    let key = VerifyingKey::from_sec1_point(&p384::Sec1Point::from_untagged_bytes(&pair.into()));
    let signature = ecdsa::Signature::from_slice(&signature.pair()?).ok()?;
    key.ok()?.verify(message, &signature).ok()
}

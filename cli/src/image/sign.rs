//! The ID block: the owner's signature on an image's measurement and policy.

use std::path::Path;

use anyhow::{Context, Result};
use igvm::{Arch, IgvmDirectiveHeader, IgvmFile, IgvmRevision};
use igvm_defs::{
    IGVM_FORMAT_VERSION_1, IGVM_VHS_SNP_ID_BLOCK_PUBLIC_KEY, IGVM_VHS_SNP_ID_BLOCK_SIGNATURE,
};
use nestedsgx_verifier::{FamilyId, input};
use p384::ecdsa::signature::{Signer, Verifier};
use p384::ecdsa::{self, SigningKey, VerifyingKey};
use snp::id_block::{ECDSA_P384_SHA384, IdBlock, PublicKey, Signature};
use zerocopy::{FromZeros, IntoBytes};
use zeroize::Zeroizing;

use super::{Image, applies};

/// What the owner states about an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Images of one key and family share their sealed data.
    pub family_id: FamilyId,
    /// An image opens the data of its own and of lower SVNs.
    pub guest_svn: u32,
}

/// The ID block found in an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signing {
    /// What it states.
    pub identity: Identity,
    /// The digest by which reports and policies name its key.
    pub id_key_digest: [u8; 48],
    /// Whether the key signed this very image, as the firmware requires.
    pub valid: bool,
}

/// Reads a private P-384 key, in PKCS #8 or SEC 1, as PEM or DER.
pub fn read_id_key(path: &Path) -> Result<SigningKey> {
    let file = Zeroizing::new(crate::evidence::read(path, input::MAX_SIZE)?);
    parse_id_key(&file).with_context(|| {
        format!(
            "{path:?} does not hold one unencrypted private P-384 key; to make one, run \
             `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out FILE`"
        )
    })
}

/// The key in the contents of such a file, if there is exactly one.
pub fn parse_id_key(file: &[u8]) -> Option<SigningKey> {
    // `openssl ecparam -genkey` writes the curve's name in a block before the key.
    let blocks = Zeroizing::new(input::der_objects(file).unwrap_or_default());
    let mut keys = blocks
        .iter()
        .filter_map(|der| p384::SecretKey::from_der(der).ok());
    let key = keys.next()?;
    keys.next().is_none().then(|| key.into())
}

impl Image {
    /// The image with this ID block in place of any that it has. The measurement
    /// stays the same, and the same input always gives the same bytes.
    pub fn sign(&self, key: &SigningKey, identity: Identity) -> Result<Vec<u8>> {
        let block = self.id_block(identity, [0; 16]);
        let signature: ecdsa::Signature = key.sign(block.as_bytes());
        let Signature { r, s, .. } = Signature::new(&signature.to_bytes().into());
        let PublicKey { curve, x, y, .. } = input::firmware_key(key.verifying_key());

        let mut directives = self.file.directives().to_vec();
        directives.retain(|old| {
            !(matches!(old, IgvmDirectiveHeader::SnpIdBlock { .. }) && applies(old, self.mask))
        });
        directives.push(IgvmDirectiveHeader::SnpIdBlock {
            compatibility_mask: self.mask,
            author_key_enabled: 0,
            reserved: [0; 3],
            ld: block.launch_digest,
            family_id: block.family_id,
            image_id: block.image_id,
            version: block.version,
            guest_svn: block.guest_svn,
            id_key_algorithm: ECDSA_P384_SHA384,
            author_key_algorithm: 0,
            id_key_signature: Box::new(IGVM_VHS_SNP_ID_BLOCK_SIGNATURE {
                r_comp: r,
                s_comp: s,
            }),
            id_public_key: Box::new(IGVM_VHS_SNP_ID_BLOCK_PUBLIC_KEY {
                curve,
                reserved: 0,
                qx: x,
                qy: y,
            }),
            author_key_signature: Box::new(FromZeros::new_zeroed()),
            author_public_key: Box::new(FromZeros::new_zeroed()),
        });
        let revision = match self.format_version {
            IGVM_FORMAT_VERSION_1 => IgvmRevision::V1,
            _ => IgvmRevision::V2 {
                arch: Arch::X64,
                page_size: snp::PAGE_SIZE as u32,
            },
        };
        let (platforms, initializations) = (self.file.platforms(), self.file.initializations());
        let mut bytes = Vec::new();
        IgvmFile::new(
            revision,
            platforms.to_vec(),
            initializations.to_vec(),
            directives,
        )
        .and_then(|file| file.serialize(&mut bytes))
        .context("cannot rebuild the image")?;
        Ok(bytes)
    }

    /// The image's ID block, if it has one.
    pub fn signing(&self) -> Option<Signing> {
        self.directives().find_map(|directive| {
            let IgvmDirectiveHeader::SnpIdBlock {
                ld,
                family_id,
                image_id,
                guest_svn,
                id_key_algorithm,
                id_key_signature,
                id_public_key,
                ..
            } = directive
            else {
                return None;
            };
            let identity = Identity {
                family_id: FamilyId(*family_id),
                guest_svn: *guest_svn,
            };
            let (mut key, mut signature) = (PublicKey::new_zeroed(), Signature::new_zeroed());
            (key.curve, key.x, key.y) = (id_public_key.curve, id_public_key.qx, id_public_key.qy);
            (signature.r, signature.s) = (id_key_signature.r_comp, id_key_signature.s_comp);
            let valid = *ld == self.measurement
                && *id_key_algorithm == ECDSA_P384_SHA384
                && verify(&key, &self.id_block(identity, *image_id), &signature).is_some();
            Some(Signing {
                identity,
                id_key_digest: key.digest(),
                valid,
            })
        })
    }

    /// The block as QEMU assembles it, with the policy from the image's own header.
    fn id_block(&self, identity: Identity, image_id: [u8; 16]) -> IdBlock {
        IdBlock {
            launch_digest: self.measurement,
            family_id: identity.family_id.0,
            image_id,
            version: IdBlock::VERSION,
            guest_svn: identity.guest_svn,
            policy: self.policy,
        }
    }
}

fn verify(key: &PublicKey, block: &IdBlock, signature: &Signature) -> Option<()> {
    let point = p384::Sec1Point::from_untagged_bytes(&key.pair()?.into());
    let signature = ecdsa::Signature::from_slice(&signature.pair()?).ok()?;
    VerifyingKey::from_sec1_point(&point)
        .ok()?
        .verify(block.as_bytes(), &signature)
        .ok()
}

//! The ID block and its keys, from the SEV-SNP firmware ABI.
//!
//! An ID block does for a VM what a SIGSTRUCT does for an SGX enclave. The owner signs the expected
//! launch digest with an ID key, and the firmware then names that key in every report. An optional
//! author key signs the ID key.

use sha2::{Digest, Sha384};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

pub use crate::signature::{ECDSA_P384_SHA384, Number, Pair, Signature};
use crate::signature::{to_numbers, to_pair};

/// The firmware's number for the curve P-384.
pub const CURVE_P384: u32 = 2;

/// An ID key or an author key.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PublicKey {
    /// The key's curve, which must be [`CURVE_P384`].
    pub curve: u32,
    pub x: Number,
    pub y: Number,
    _reserved: [u8; 0x370],
}

impl PublicKey {
    /// Converts a point on P-384 to the firmware's encoding.
    pub fn new(pair: &Pair) -> Self {
        let [x, y] = to_numbers(pair);
        Self {
            curve: CURVE_P384,
            x,
            y,
            ..Self::new_zeroed()
        }
    }

    /// Returns X and Y, or `None` if the curve is not P-384 or any padding byte is not zero.
    pub fn pair(&self) -> Option<Pair> {
        Some(to_pair([&self.x, &self.y])).filter(|pair| Self::new(pair) == *self)
    }

    /// The digest by which reports name this key.
    pub fn digest(&self) -> [u8; 48] {
        Sha384::digest(self.as_bytes()).into()
    }
}

/// The description of an image that the ID key signs. The firmware refuses the launch unless the
/// guest's launch digest and policy equal those given here.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct IdBlock {
    /// The measurement of the image.
    pub launch_digest: [u8; 48],
    /// The owner's name for a line of images.
    pub family_id: [u8; 16],
    /// The owner's name for this image.
    pub image_id: [u8; 16],
    /// The version of this layout, which must be [`IdBlock::VERSION`].
    pub version: u32,
    /// The image's security version.
    pub guest_svn: u32,
    /// The [`GuestPolicy`](crate::report::GuestPolicy) with which the image must be launched.
    pub policy: u64,
}

impl IdBlock {
    /// The only version of the layout.
    pub const VERSION: u32 = 1;
}

/// The keys and signatures that go with an [`IdBlock`].
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct IdAuthentication {
    /// The ID key's algorithm, which must be [`ECDSA_P384_SHA384`].
    pub id_key_algorithm: u32,
    /// The author key's algorithm, which must be [`ECDSA_P384_SHA384`] if there is an author key.
    pub author_key_algorithm: u32,
    _reserved0: [u8; 0x38],
    /// The ID key's signature over the ID block.
    pub id_block_signature: Signature,
    pub id_key: PublicKey,
    _reserved1: [u8; 0x3C],
    /// The author key's signature over `id_key`.
    pub id_key_signature: Signature,
    pub author_key: PublicKey,
    _reserved2: [u8; 0x37C],
}

crate::assert_layout!(PublicKey, 0x404, x @ 0x4, y @ 0x4C);
crate::assert_layout!(IdBlock, 0x60, family_id @ 0x30, version @ 0x50, policy @ 0x58);
crate::assert_layout!(
    IdAuthentication, 0x1000,
    id_block_signature @ 0x40, id_key @ 0x240, id_key_signature @ 0x680, author_key @ 0x880,
);

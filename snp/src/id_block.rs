//! The ID block and the firmware's encoding of ECDSA keys and signatures, from the SEV-SNP firmware
//! ABI.
//!
//! An ID block does for a VM what a SIGSTRUCT does for an SGX enclave. The owner signs the expected
//! launch digest with an ID key, and the firmware then names that key in every report. An optional
//! author key signs the ID key.

use sha2::{Digest, Sha384};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// The firmware's number for ECDSA on P-384 with SHA-384.
pub const ECDSA_P384_SHA384: u32 = 1;
/// The firmware's number for the curve P-384.
pub const CURVE_P384: u32 = 2;

/// A signature (R and S) or a public key (X and Y) as two big-endian 48-byte numbers, which is the
/// form that ECDSA libraries use.
pub type Pair = [u8; 96];
/// A number in the firmware's encoding: little-endian and padded with zeros.
pub type Number = [u8; 72];

fn to_numbers(pair: &Pair) -> [Number; 2] {
    let mut numbers = [[0; 72]; 2];
    for (number, half) in numbers.iter_mut().zip(pair.chunks(48)) {
        number[..48].copy_from_slice(half);
        number[..48].reverse();
    }
    numbers
}

fn to_pair(numbers: [&Number; 2]) -> Pair {
    let mut pair = [0; 96];
    for (number, half) in numbers.into_iter().zip(pair.chunks_mut(48)) {
        half.copy_from_slice(&number[..48]);
        half.reverse();
    }
    pair
}

/// An ECDSA signature, in a report or over an ID block.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Signature {
    pub r: Number,
    pub s: Number,
    _reserved: [u8; 0x170],
}

impl Signature {
    /// Converts R and S to the firmware's encoding.
    pub fn new(pair: &Pair) -> Self {
        let [r, s] = to_numbers(pair);
        Self {
            r,
            s,
            ..Self::new_zeroed()
        }
    }

    /// Returns R and S, or `None` if any padding byte is not zero. No signature covers the padding,
    /// so without this check anyone could change those bytes in a valid report.
    pub fn pair(&self) -> Option<Pair> {
        Some(to_pair([&self.r, &self.s])).filter(|pair| Self::new(pair) == *self)
    }
}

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

crate::assert_layout!(Signature, 0x200, s @ 0x48);
crate::assert_layout!(PublicKey, 0x404, x @ 0x4, y @ 0x4C);
crate::assert_layout!(IdBlock, 0x60, family_id @ 0x30, version @ 0x50, policy @ 0x58);
crate::assert_layout!(
    IdAuthentication, 0x1000,
    id_block_signature @ 0x40, id_key @ 0x240, id_key_signature @ 0x680, author_key @ 0x880,
);

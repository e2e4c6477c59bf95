//! The firmware's encoding of ECDSA signatures, from the SEV-SNP firmware ABI.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// The firmware's number for ECDSA on P-384 with SHA-384.
pub const ECDSA_P384_SHA384: u32 = 1;

/// A signature (R and S) or a public key (X and Y) as two big-endian 48-byte numbers, which is the
/// form that ECDSA libraries use.
pub type Pair = [u8; 96];
/// A number in the firmware's encoding: little-endian and padded with zeros.
pub type Number = [u8; 72];

pub(crate) fn to_numbers(pair: &Pair) -> [Number; 2] {
    let mut numbers = [[0; 72]; 2];
    for (number, half) in numbers.iter_mut().zip(pair.chunks(48)) {
        number[..48].copy_from_slice(half);
        number[..48].reverse();
    }
    numbers
}

pub(crate) fn to_pair(numbers: [&Number; 2]) -> Pair {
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

crate::assert_layout!(Signature, 0x200, s @ 0x48);

//! An emulated chip, and what follows from its secret.

use hmac::{Hmac, KeyInit, Mac};
use p384::ecdsa::SigningKey;
use sha2::Sha512;
use snp::tcb::TcbVersion;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A chip and the firmware versions on it. The emulator's file `opt/snp-emulator/chip` holds
/// one, followed by its [certificate table](snp::certs).
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Chip {
    /// Stands for the fuses.
    pub secret: [u8; 32],
    /// Its current, committed and reported TCB, in Milan's layout.
    pub tcb: TcbVersion,
}

impl Chip {
    /// The TCB unless the user names another.
    pub const DEFAULT_TCB: TcbVersion = TcbVersion::milan(4, 0, 24, 219);

    /// The ID in its reports and certificates.
    pub fn id(&self) -> [u8; 64] {
        derive(&self.secret, "chip id", &[])
    }

    /// The key that signs its reports. Each TCB has its own.
    pub fn vcek(&self) -> SigningKey {
        let scalar: [u8; 48] = derive(&self.secret, "vcek", &[&self.tcb.0]);
        SigningKey::from_slice(&scalar).expect("only one in 2^194 numbers is not a key")
    }
}

/// Version 1 of the derivation. Users' sealed data depends on every byte that goes in here,
/// so neither this function nor what its callers pass may ever change.
pub(crate) fn derive<const N: usize>(root: &[u8; 32], purpose: &str, inputs: &[&[u8]]) -> [u8; N] {
    let mut mac = Hmac::<Sha512>::new_from_slice(root).expect("HMAC takes any key");
    let label = [b"snp-emulator 1 ", purpose.as_bytes(), b"\0"];
    label.iter().chain(inputs).for_each(|part| mac.update(part));
    let output = mac.finalize().into_bytes();
    core::array::from_fn(|index| output[index])
}

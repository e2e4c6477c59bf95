//! An enclave's signature, and the key that makes it.

use std::path::Path;

use anyhow::{Context, Result};
use crypto_bigint::ConcatenatingMul;
use nestedsgx_verifier::input;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::traits::PublicKeyParts;
use rsa::{BoxedUint, PrivateKey};
use sgx_isa::{SIGSTRUCT_HEADER1, SIGSTRUCT_HEADER2, Sigstruct};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::evidence;
use crate::state::{SIGNING_EXPONENT, SIGNING_KEY_BITS};

pub const SIZE: usize = Sigstruct::UNPADDED_SIZE;
pub const KEY_BYTES: usize = SIGNING_KEY_BITS / 8;

/// Reads a private key of the one kind that SGX takes, in PEM or DER.
pub fn read_key(path: &Path) -> Result<PrivateKey> {
    let file = Zeroizing::new(evidence::read(path, input::MAX_SIZE)?);
    let blocks = Zeroizing::new(input::der_objects(&file).unwrap_or_default());
    let parse = |der: &Vec<u8>| {
        let key = PrivateKey::from_pkcs8_der(der).ok();
        key.or_else(|| PrivateKey::from_pkcs1_der(der).ok())
    };
    let fits = |key: &PrivateKey| {
        key.n().bit_width() as usize == SIGNING_KEY_BITS
            && *key.e() == BoxedUint::from(SIGNING_EXPONENT)
    };
    blocks.iter().filter_map(parse).find(fits).with_context(|| {
        format!(
            "{path:?} does not hold an unencrypted private RSA-3072 key with exponent 3; to make \
             one, run `openssl genrsa -3 -out FILE 3072`"
        )
    })
}

/// Adds the headers, the public key and the signature to what `fields` says of an enclave.
pub fn sign(fields: Sigstruct, key: &PrivateKey) -> Sigstruct {
    let mut sigstruct = Sigstruct {
        header: SIGSTRUCT_HEADER1,
        header2: SIGSTRUCT_HEADER2,
        modulus: little_endian(key.n()),
        exponent: SIGNING_EXPONENT,
        ..fields
    };
    let (header, body) = sigstruct.signature_data();
    let signature = key.pkcs1v15_sign::<Sha256>(&[header, body].concat());
    let signature = BoxedUint::from_be_slice_vartime(&signature.expect("the key can sign"));
    let (q1, square) = signature
        .concatenating_mul(&signature)
        .div_rem_vartime(key.n());
    let (q2, _) = square
        .concatenating_mul(&signature)
        .div_rem_vartime(key.n());
    [sigstruct.signature, sigstruct.q1, sigstruct.q2] = [&signature, &q1, &q2].map(little_endian);
    sigstruct
}

fn little_endian(number: &BoxedUint) -> [u8; KEY_BYTES] {
    let bytes = number.to_le_bytes();
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

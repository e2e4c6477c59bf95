//! The collector's key, in files.

use std::path::Path;

use nestedsgx_verifier::{Refusal, input};
use p384::ecdsa::{SigningKey, VerifyingKey};

use crate::{evidence, image};

pub fn private(path: &Path) -> Result<SigningKey, Refusal> {
    evidence::load(path, |file| {
        image::parse_id_key(file).ok_or_else(|| {
            Refusal::malformed(
                "expected one private P-384 key without a password, as from \
                 `openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384`",
            )
        })
    })
}

/// For the guest, whose intruder could release records with the private key.
pub fn public(path: &Path) -> Result<VerifyingKey, Refusal> {
    evidence::load(path, |file| match image::parse_id_key(file) {
        Some(_) => Err(Refusal::malformed(
            "this is a private key, which the guest must never hold; make a new one outside, and \
             bring only what `openssl pkey -in KEY -pubout` prints",
        )),
        None => input::public_key(file),
    })
}

pub fn public_of_either(path: &Path) -> Result<VerifyingKey, Refusal> {
    evidence::load(path, |file| match image::parse_id_key(file) {
        Some(private) => Ok(*private.verifying_key()),
        None => input::public_key(file),
    })
}

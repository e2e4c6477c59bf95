//! EINIT with any SIGSTRUCT. It may accept only what OpenSSL also finds signed, for this enclave.

use std::sync::LazyLock;

use openssl::bn::BigNum;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::sign::Verifier;
use sgx_isa::Sigstruct;

use crate::Input;
use crate::prelude::*;

/// For an enclave with no pages.
static GENUINE: LazyLock<Sigstruct> = LazyLock::new(|| sign_stream(&start_stream(1)));

fn is_signed(sigstruct: &Sigstruct) -> bool {
    let big_endian = |bytes: &[u8]| Vec::from_iter(bytes.iter().rev().copied());
    let modulus = BigNum::from_slice(&big_endian(&sigstruct.modulus)).unwrap();
    let key = Rsa::from_public_components(modulus, BigNum::from_u32(3).unwrap()).unwrap();
    let key = PKey::from_rsa(key).unwrap();
    let (header, body) = sigstruct.signature_data();
    (Verifier::new(MessageDigest::sha256(), &key).unwrap())
        .verify_oneshot(&big_endian(&sigstruct.signature), &[header, body].concat())
        .unwrap_or(false)
}

/// If the byte after the SIGSTRUCT is odd, it is signed first, to reach the later checks.
pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let bytes: [u8; Sigstruct::UNPADDED_SIZE] = input.take();
    let mut sigstruct = Sigstruct::try_copy_from(&bytes).unwrap();
    if input.take::<u8>() & 1 != 0 {
        sigstruct.modulus = GENUINE.modulus;
        resign(&mut sigstruct);
    }
    // An engine's attestation key takes longer to make than a signature to check.
    thread_local!(static DRIVER: Driver = Driver::new());
    let mut driver = DRIVER.with(Driver::another_vcpu);
    let created = driver.ecreate(&Page::secs()).ok();
    if driver.einit(created.enclave, sigstruct.as_ref()).status() == Status::OK {
        assert!(is_signed(&sigstruct) && sigstruct.enclavehash == GENUINE.enclavehash);
    }
    driver.eremove(created.enclave, &[created.secs_page]).ok();
    driver.fake().forget_guest_memory();
}

/// One that is accepted, as it is and to be signed again.
pub fn seeds() -> Vec<Vec<u8>> {
    [0, 1]
        .map(|again| [GENUINE.as_ref(), &[again]].concat())
        .into()
}

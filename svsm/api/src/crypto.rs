//! The cryptography that runs often: once for each page, report or key.
//!
//! These functions are slow in a monitor that is built without SSE and AVX. Such a monitor can
//! compile this crate a second time with those instructions, as `svsm-simd` does, and offer the
//! fast copy through [`Crypto`](crate::services::Crypto).

use aes::{Aes128Enc, Aes256Enc};
use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use cmac::digest::{Key, Output};
use cmac::{Cmac, Mac};

/// SHA-256's initial hash value, from FIPS 180-4, section 5.3.3.
pub const SHA256_START: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// SHA-256's compression function.
pub fn sha256(state: &mut [u32; 8], blocks: &[[u8; 64]]) {
    sha2::block_api::compress256(state, blocks);
}

/// A key for AES-CMAC.
#[repr(C)]
pub enum CmacKey<'a> {
    Aes128(&'a [u8; 16]),
    Aes256(&'a [u8; 32]),
}

impl CmacKey<'_> {
    pub fn mac(&self, data: &[u8]) -> [u8; 16] {
        match *self {
            Self::Aes128(key) => mac::<Cmac<Aes128Enc>>(key.into(), data).into(),
            Self::Aes256(key) => mac::<Cmac<Aes256Enc>>(key.into(), data).into(),
        }
    }
}

fn mac<M: Mac + KeyInit>(key: &Key<M>, data: &[u8]) -> Output<M> {
    let mut mac = M::new(key);
    mac.update(data);
    mac.finalize().into_bytes()
}

/// The inputs of AES-256-GCM other than the plaintext or ciphertext.
#[repr(C)]
pub struct Gcm<'a> {
    pub key: &'a [u8; 32],
    pub nonce: [u8; 12],
    /// The associated data, which is authenticated but not encrypted.
    pub header: [u8; 24],
}

impl Gcm<'_> {
    /// Encrypts a page in place, and returns its tag.
    pub fn encrypt(&self, page: &mut [u8; 4096]) -> [u8; 16] {
        let page: &mut [u8] = page;
        Aes256Gcm::new(self.key.into())
            .encrypt_inout_detached(&self.nonce.into(), &self.header, page.into())
            .expect("a page is not too long for GCM")
            .into()
    }

    /// Decrypts a page in place. Returns false if its tag is wrong.
    #[must_use]
    pub fn decrypt(&self, page: &mut [u8; 4096], tag: &[u8; 16]) -> bool {
        let page: &mut [u8] = page;
        Aes256Gcm::new(self.key.into())
            .decrypt_inout_detached(&self.nonce.into(), &self.header, page.into(), tag.into())
            .is_ok()
    }
}

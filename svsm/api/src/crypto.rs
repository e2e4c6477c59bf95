//! The cryptography that runs once for each page.
//!
//! A monitor that is built without vector instructions gets slow code from these functions. It can
//! compile this crate once more with them, and offer that through its `Crypto` service.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};

/// SHA-256's compression function.
pub fn sha256(state: &mut [u32; 8], blocks: &[[u8; 64]]) {
    sha2::block_api::compress256(state, blocks);
}

/// The inputs of AES-256-GCM besides the text.
#[repr(C)]
pub struct Gcm<'a> {
    /// The key.
    pub key: &'a [u8; 32],
    /// The nonce.
    pub nonce: [u8; 12],
    /// What is authenticated but not encrypted.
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

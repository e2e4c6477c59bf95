//! Data under a secret of the owner's, which unlike a seal key is the same on every chip.
//!
//! Keep lasting data under a [`Secret`], and [`seal`](crate::seal) only the secret, for restarts.
//! When the chip is lost, the owner [provisions](crate::provision) the secret again.

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes256Gcm, Nonce};
use hkdf::Hkdf;
use hmac::{Hmac, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::{Error, Result, random};

const MAGIC: &[u8] = b"NSGXDATA";
const FORMAT: u8 = 1;
const SALT_SIZE: usize = 32;

/// Random key material. It is wiped when it is dropped.
pub struct Secret(Zeroizing<Vec<u8>>);

impl Secret {
    /// The fewest bytes that a secret can have.
    pub const MIN_SIZE: usize = 16;

    /// Takes random bytes, such as those of `openssl rand 32`. A password will not do, because the
    /// guest can test guesses against a stored blob as fast as it likes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        if bytes.len() < Self::MIN_SIZE {
            let (least, found) = (Self::MIN_SIZE, bytes.len());
            let problem = format!("a secret has at least {least} random bytes, not {found}");
            return Err(Error::Invalid(problem));
        }
        Ok(Self(bytes.to_vec().into()))
    }

    /// A key, a token or an opaque name, which tells nothing of the secret or of what another label
    /// gives. It is `HMAC(HMAC("NSGXDERIVE", secret), label)`, with SHA-256.
    pub fn derive(&self, label: &str) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.mac(label).finalize().into_bytes().into())
    }

    /// Whether `value` is what [`Self::derive`] gives for `label`, compared in constant time.
    pub fn is_derived(&self, label: &str, value: &[u8]) -> bool {
        self.mac(label).verify_slice(value).is_ok()
    }

    fn mac(&self, label: &str) -> Hmac<Sha256> {
        let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).expect("any length will do");
        // As HMAC's key, a long secret would be the same as its digest, and a short one as its padding.
        let root = keyed(b"NSGXDERIVE").chain_update(&*self.0).finalize();
        keyed(root.as_bytes()).chain_update(label)
    }

    /// Encrypts `data`. As in sealing, the `label` says what the data is for, and is not stored.
    pub fn encrypt(&self, label: &str, data: &[u8]) -> Result<Vec<u8>> {
        let salt = random()?;
        let payload = Payload {
            msg: data,
            aad: label.as_bytes(),
        };
        // Each blob has a key of its own, so one nonce serves them all.
        let encrypted = self.cipher(&salt).encrypt(&Nonce::default(), payload);
        let encrypted = encrypted.map_err(|_| Error::Invalid("the data is too long".into()))?;
        Ok([MAGIC, &[FORMAT], &salt, &encrypted].concat())
    }

    /// Decrypts a blob that was encrypted under this secret and this `label`.
    pub fn decrypt(&self, label: &str, blob: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let (salt, encrypted) = match blob.strip_prefix(MAGIC) {
            Some([FORMAT, rest @ ..]) => rest.split_first_chunk().ok_or(Error::NotABlob)?,
            Some([other, ..]) => return Err(Error::UnknownFormat(*other)),
            _ => return Err(Error::NotABlob),
        };
        let payload = Payload {
            msg: encrypted,
            aad: label.as_bytes(),
        };
        let data = self.cipher(salt).decrypt(&Nonce::default(), payload);
        data.map(Zeroizing::new).map_err(|_| Error::WrongSecret)
    }

    fn cipher(&self, salt: &[u8; SALT_SIZE]) -> Aes256Gcm {
        let mut key = Zeroizing::new([0; 32]);
        let hkdf = Hkdf::<Sha256>::new(Some(&[MAGIC, &[FORMAT], salt].concat()), &self.0);
        (hkdf.expand(&[], &mut *key)).expect("one block is not too long");
        Aes256Gcm::new((&*key).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(byte: u8) -> Secret {
        Secret::new(&[byte; 32]).unwrap()
    }

    /// The blob and the token were made with Python's `cryptography` and `hmac`, from the manual.
    #[test]
    fn the_formats_stay() {
        let blob = hex::decode(
            "4e53475844415441010202020202020202020202020202020202020202020202020202020202020202\
             d1d0359c9d1e9506b5788b94d6ce96fe50160c43",
        )
        .unwrap();
        assert_eq!(*secret(1).decrypt("label", &blob).unwrap(), b"data");
        let token = "3995afb58050b247b451f68cb3bbe9e495d1c203785a1458fd6225f282878767";
        assert_eq!(hex::encode(*secret(1).derive("label")), token);
        let token = hex::decode(token).unwrap();
        assert!(secret(1).is_derived("label", &token));
        assert!(!secret(1).is_derived("other", &token) && !secret(1).is_derived("label", &[]));
    }

    #[test]
    fn a_blob_opens_only_whole_and_under_its_secret_and_label() {
        let blob = secret(1).encrypt("label", b"data").unwrap();
        assert_ne!(blob, secret(1).encrypt("label", b"data").unwrap());
        assert_eq!(*secret(1).decrypt("label", &blob).unwrap(), b"data");
        for result in [
            secret(2).decrypt("label", &blob),
            secret(1).decrypt("other", &blob),
        ] {
            assert!(matches!(result, Err(Error::WrongSecret)));
        }
        for index in 0..blob.len() {
            let mut changed = blob.clone();
            changed[index] ^= 1;
            assert!(secret(1).decrypt("label", &changed).is_err());
            assert!(secret(1).decrypt("label", &blob[..index]).is_err());
        }
    }

    #[test]
    fn secrets_that_hmac_would_take_for_one_key_differ() {
        use sha2::Digest;
        let token = |bytes: &[u8]| *Secret::new(bytes).unwrap().derive("label");
        assert_ne!(token(&[1; 65]), token(&Sha256::digest([1; 65])));
        assert_ne!(token(&[1; 32]), token(&[&[1; 32][..], &[0]].concat()));
    }

    #[test]
    fn a_short_secret_is_refused() {
        assert!(Secret::new(&[1; 15]).is_err() && Secret::new(&[1; 16]).is_ok());
    }
}

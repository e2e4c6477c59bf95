//! The key that signs enclaves during development.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};

use super::folder::Folder;

/// SGX takes no other kind of key than RSA of this size.
pub const SIGNING_KEY_BITS: usize = 3072;
/// Nor any other exponent.
pub const SIGNING_EXPONENT: u32 = 3;

const FILE: &str = "signing-key.pem";

/// The path of the user's key, which the first use makes in the cache. If the cache cannot be
/// written, it is a new key in the folder `fallback`.
pub fn signing_key(fallback: &Path) -> Result<PathBuf> {
    let cached = super::cache().and_then(|cache| key_in(&cache.join("signer")).ok());
    cached.map_or_else(|| key_in(fallback), Ok)
}

fn key_in(folder: &Path) -> Result<PathBuf> {
    Folder::create(folder)?.fill_once(&[FILE], || {
        let (random, exponent) = (&mut getrandom::SysRng, SIGNING_EXPONENT.into());
        let key = rsa::PrivateKey::new_with_exp(random, SIGNING_KEY_BITS, exponent)?;
        Ok(vec![(FILE, key.to_pkcs8_pem(LineEnding::LF)?)])
    })?;
    Ok(folder.join(FILE))
}

//! The digest with which firmware measures a UEFI program, such as the kernel or its loader.

#![forbid(unsafe_code)]

use object::read::pe::PeFile64;
use sha2::{Digest, Sha256};

/// Our SHA-256, under the older trait that `authenticode` takes.
struct Hasher(Sha256);

impl digest::Update for Hasher {
    fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }
}

/// The Authenticode digest with SHA-256, which leaves out the file's checksum and its signatures.
/// Returns `None` unless `file` is a whole 64-bit PE file.
pub fn of(file: &[u8]) -> Option<[u8; 32]> {
    let mut hasher = Hasher(Sha256::new());
    authenticode::authenticode_digest(&PeFile64::parse(file).ok()?, &mut hasher).ok()?;
    Some(hasher.0.finalize().into())
}

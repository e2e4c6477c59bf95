//! The key and the versions under which pages leave the EPC.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use svsm_api::crypto::Gcm;
use svsm_api::services::Crypto;
use zerocopy::transmute;
use zeroize::Zeroizing;

use crate::state::table::EnclaveHandle;

/// What an empty slot of a version array holds. No page is encrypted under it.
pub const NO_VERSION: u64 = 0;

/// This boot's paging key.
pub struct Cipher {
    key: Zeroizing<[u8; 32]>,
    /// At a billion evictions a second, it would wrap after five centuries.
    next_version: AtomicU64,
}

impl Cipher {
    pub fn new(machine: &impl Crypto) -> Self {
        let mut cipher = Self {
            key: Zeroizing::default(),
            next_version: AtomicU64::new(NO_VERSION + 1),
        };
        machine.random(&mut *cipher.key);
        cipher
    }

    /// A version that is never given out again.
    pub fn new_version(&self) -> u64 {
        self.next_version.fetch_add(1, Relaxed)
    }

    /// Binds a page to its enclave, its version, its address and its flags.
    pub fn gcm(&self, owner: EnclaveHandle, version: u64, linear: u64, flags: u64) -> Gcm<'_> {
        Gcm {
            key: &self.key,
            nonce: transmute!([version as u32, (version >> 32) as u32, 0]),
            header: transmute!([owner.0, linear, flags]),
        }
    }
}

//! The service's data. It is encrypted under the owner's secret, and only that secret is sealed. So
//! a restart needs nobody's help, and a new chip needs only the secret again.
//!
//! The guest can neither read nor forge a value, but it can remove one or put an older one back.

use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use nestedsgx_enclave::seal::{self, Identity};
use nestedsgx_enclave::secret::Secret;
use nestedsgx_enclave::store::Store;

/// Who can unseal the secret: each later build with our signing key and ISVPRODID, so that an upgrade
/// needs no provisioning. With `Identity::Enclave`, only a build that the owner has verified could.
const HEIRS: Identity = Identity::Signer;

/// The file with the sealed secret.
const SEALED_SECRET: &str = "secret.sealed";
/// The file that tells whether a secret is that of the stored data.
const CHECK: &str = "check";
/// The label under which a client's token is derived from the secret.
const TOKEN: &str = "client token";

/// Where the encrypted files are kept. The tests keep them in memory.
pub trait Files {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;
    fn write(&self, name: &str, contents: &[u8]) -> Result<()>;
}

impl Files for Store {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(Store::read(self, name)?)
    }

    fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        Ok(Store::write(self, name, contents)?)
    }
}

pub struct Vault<F> {
    files: F,
    secret: OnceLock<Secret>,
    provisioning: Mutex<()>,
}

impl<F: Files> Vault<F> {
    /// Unseals the secret, if an earlier run on this chip has sealed it.
    pub fn open(files: F) -> Result<Self> {
        let blob = files.read(SEALED_SECRET)?;
        let vault = Self {
            files,
            secret: OnceLock::new(),
            provisioning: Mutex::default(),
        };
        match blob.map(|blob| seal::open(HEIRS, SEALED_SECRET, &blob)) {
            Some(Ok(bytes)) => {
                let secret = Secret::new(&bytes)?;
                vault.secret.get_or_init(|| secret);
                // Sealed again, a later copy of the store is of no use to an older build.
                if let Err(error) = vault.provision(&bytes) {
                    eprintln!("cannot seal the secret again: {error:#}");
                }
            }
            Some(Err(error)) => eprintln!("the sealed secret does not open here: {error}"),
            None => {}
        }
        Ok(vault)
    }

    pub fn has_secret(&self) -> bool {
        self.secret.get().is_some()
    }

    /// Keeps the first secret, and later accepts only that same one.
    pub fn provision(&self, bytes: &[u8]) -> Result<()> {
        let secret = Secret::new(bytes)?;
        let _only_one = self.provisioning.lock();
        let known = match self.secret.get() {
            Some(held) => Some(held.derive(CHECK).to_vec()),
            None => self.files.read(CHECK)?,
        };
        let is_right = known.is_none_or(|check| secret.is_derived(CHECK, &check));
        ensure!(
            is_right,
            "the store has another secret; to start anew, restart with an empty one"
        );
        self.files.write(CHECK, &*secret.derive(CHECK))?;
        let sealed = seal::seal(HEIRS, SEALED_SECRET, bytes)?;
        self.files.write(SEALED_SECRET, &sealed)?;
        self.secret.get_or_init(|| secret);
        Ok(())
    }

    /// Lets a client in. Anyone can start a copy of this enclave and give it a secret of their own, so
    /// the token also keeps an honest client from storing its data in such a copy.
    pub fn admit(&self, token: &[u8]) -> Result<Access<'_, F>> {
        let secret = self.secret.get().context("the service has no secret yet")?;
        ensure!(secret.is_derived(TOKEN, token), "the token is wrong");
        let files = &self.files;
        Ok(Access { files, secret })
    }
}

/// What a client with the token can do.
pub struct Access<'a, F> {
    files: &'a F,
    secret: &'a Secret,
}

impl<F: Files> Access<'_, F> {
    pub fn put(&self, key: &str, value: &str) -> Result<()> {
        let blob = self.secret.encrypt(key, value.as_bytes())?;
        self.files.write(&self.file_for(key), &blob)
    }

    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let Some(blob) = self.files.read(&self.file_for(key))? else {
            return Ok(None);
        };
        let value = self.secret.decrypt(key, &blob)?;
        Ok(Some(str::from_utf8(&value)?.into()))
    }

    /// A name from which the guest cannot tell the key.
    fn file_for(&self, key: &str) -> String {
        hex::encode(*self.secret.derive(&format!("file for {key}")))
    }
}

#[cfg(test)]
pub mod tests {
    use std::collections::HashMap;

    use super::*;

    pub const SECRET: &[u8] = &[1; 32];

    pub fn token() -> [u8; 32] {
        *Secret::new(SECRET).unwrap().derive(TOKEN)
    }

    pub type Memory = Mutex<HashMap<String, Vec<u8>>>;

    impl Files for &Memory {
        fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
            Ok(self.lock().unwrap().get(name).cloned())
        }

        fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
            self.lock().unwrap().insert(name.into(), contents.into());
            Ok(())
        }
    }

    fn files_with_a_value() -> Memory {
        let files = Memory::default();
        let vault = Vault::open(&files).unwrap();
        vault.provision(SECRET).unwrap();
        vault.admit(&token()).unwrap().put("key", "value").unwrap();
        files
    }

    fn value_in(vault: &Vault<&Memory>) -> Option<String> {
        vault.admit(&token()).ok()?.get("key").unwrap()
    }

    #[test]
    fn the_data_survives_a_restart() {
        let files = files_with_a_value();
        assert_eq!(value_in(&Vault::open(&files).unwrap()).unwrap(), "value");
    }

    #[test]
    fn the_sealed_secret_mends_a_damaged_check() {
        let files = files_with_a_value();
        let check = files.lock().unwrap().insert(CHECK.into(), Vec::new());
        assert_eq!(value_in(&Vault::open(&files).unwrap()).unwrap(), "value");
        assert_eq!((&files).read(CHECK).unwrap(), check);
    }

    #[test]
    fn without_the_sealed_secret_only_the_same_secret_brings_the_data_back() {
        let files = files_with_a_value();
        files.lock().unwrap().remove(SEALED_SECRET);
        let vault = Vault::open(&files).unwrap();
        assert_eq!(value_in(&vault), None);
        assert!(vault.provision(&[2; 32]).is_err());
        vault.provision(SECRET).unwrap();
        assert_eq!(value_in(&vault).unwrap(), "value");
    }
}

//! What an enclave needs to become a service, for Fortanix's Rust target and on stable Rust.
//!
//! | Module | Lets an enclave |
//! |---|---|
//! | [`seal`] | keep data that only it, or a later version of it, can open on the same chip |
//! | [`quote`] | prove to a remote party what it is |
//! | [`tls`] | serve TLS under a key that a quote vouches for |
//! | [`provision`] | receive a secret from its owner |
//! | [`secret`] | keep data under that secret, so that the data outlives the chip |
//! | [`store`] | read and write files, which the target itself cannot |
//!
//! `nestedsgx new` writes a project that uses all of them. The crate also builds for the host, where
//! the feature `verify` gives clients the other end of [`tls`] and [`provision`]. There, whatever
//! needs an enclave fails with [`Error::NotInEnclave`].
//!
//! ```no_run
//! use nestedsgx_enclave::seal::{self, Identity};
//! use nestedsgx_enclave::store::Store;
//!
//! let store = Store::default();
//! store.write("greeting", &seal::seal(Identity::Signer, "greeting", b"hello")?)?;
//! // After a restart, or an upgrade:
//! if let Some(blob) = store.read("greeting")? {
//!     assert_eq!(*seal::open(Identity::Signer, "greeting", &blob)?, b"hello");
//! }
//! # Ok::<(), nestedsgx_enclave::Error>(())
//! ```

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod error;
mod leaves;
pub mod provision;
pub mod quote;
pub mod seal;
pub mod secret;
pub mod store;
pub mod tls;

pub use error::{Error, Result};
#[cfg(feature = "verify")]
pub use nestedsgx_verifier as verifier;
pub use zeroize::Zeroizing;

/// Random bytes. In an enclave they come from RDRAND, and not from the guest.
fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Internal(error.to_string()))?;
    Ok(bytes)
}

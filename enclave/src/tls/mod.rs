//! Attested TLS: TLS 1.3 in which a quote takes the place of a certificate authority.
//!
//! A [`Server`] makes a key, and shows a self-signed X.509 certificate with a quote that vouches for
//! that key. Any TLS library can connect, and then have the verifier check the certificate. That
//! proves that the peer holds a key which this enclave has made, but not when the quote was made:
//! the firmware that it shows is that of the server's start.
//!
//! For more, either end can send a quote that is bound to the session, with [`Connection::prove`].
//! Its report data is exported from the connection (RFC 8446, section 7.5), so it is fresh, and of
//! no use in another connection or for the other end. Only this form can show that a client is an
//! enclave.

mod certificate;
#[cfg(feature = "verify")]
mod client;
mod connection;
mod key;
mod provider;
mod server;

#[cfg(feature = "verify")]
pub use client::{connect, connect_unverified};
pub use connection::{Connection, MAX_MESSAGE};
pub use server::{Incoming, Server};

/// Gives a quote with this report data.
type Quoter = std::sync::Arc<dyn Fn(&[u8; 64]) -> crate::Result<Vec<u8>> + Send + Sync>;

//! Provisioning: an owner gives a secret to an enclave that has just proved what it is.
//!
//! The owner connects to a [`Server`](crate::tls::Server), names the protocol [`ALPN`], and sends a
//! random nonce. The enclave answers with a new quote over that nonce and its own certificate. An
//! old quote lacks the nonce. A relay in the middle must show a certificate of its own, for which
//! the enclave does not vouch. Unlike the session-bound form of attested TLS, this needs nothing
//! from the TLS library but the peer's certificate.
//!
//! The enclave does not learn who the owner is, so anyone who can connect can offer a secret. Keep
//! the first one, and have clients prove that they know something derived from it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};

#[cfg(feature = "verify")]
use nestedsgx_verifier::{ReportData, Requirements, Verdict, Verifier};
use sha2::{Digest, Sha512};

use crate::tls::Connection;
use crate::{Error, Result};

/// The name of the protocol in TLS's application-layer protocol negotiation.
pub const ALPN: &[u8] = b"nestedsgx-secret/1";

const NONCE_SIZE: usize = 32;

fn report_data(nonce: &[u8; NONCE_SIZE], certificate: &[u8]) -> [u8; 64] {
    let hash = Sha512::new().chain_update(ALPN).chain_update(nonce);
    hash.chain_update(certificate).finalize().into()
}

/// A client that has come to give a secret.
pub struct Offer<S: Read + Write>(pub(crate) Connection<S>);

impl<S: Read + Write> Offer<S> {
    /// Proves this enclave to the client, and calls `keep` with its secret. The client is told
    /// whether `keep` has succeeded, and otherwise sees its error.
    pub fn receive<E: Display>(
        self,
        keep: impl FnOnce(&[u8]) -> std::result::Result<(), E>,
    ) -> Result<()> {
        let Self(mut connection) = self;
        let nonce = connection.receive()?;
        let nonce = (nonce[..].try_into())
            .map_err(|_| Error::Invalid(format!("a nonce has {NONCE_SIZE} bytes")))?;
        connection.send_quote(&report_data(nonce, connection.server_certificate()))?;
        let secret = connection.receive().map_err(|error| match error {
            Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
                let problem =
                    "the client has left without sending a secret; it may have refused the quote";
                io::Error::new(error.kind(), problem).into()
            }
            other => other,
        })?;
        match keep(&secret) {
            Ok(()) => connection.send(&[0]).and_then(|()| connection.close()),
            Err(reason) => {
                connection.send(format!("\x01{reason}").as_bytes())?;
                Err(Error::Declined(reason.to_string()))
            }
        }
    }
}

/// Has the server at the far end of `socket` prove itself, for the owner's side of provisioning.
#[cfg(feature = "verify")]
pub fn challenge<S: Read + Write>(socket: S) -> Result<Answer<S>> {
    let mut connection = Connection::open(socket, Some(ALPN))?;
    if connection.protocol() != Some(ALPN) {
        return Err(Error::TakesNoSecret);
    }
    let nonce = crate::random()?;
    connection.send(&nonce)?;
    Ok(Answer {
        expected: ReportData(report_data(&nonce, connection.server_certificate())),
        quote: connection.receive()?.to_vec(),
        connection,
    })
}

/// A server's answer to a [`challenge`], which has not been verified.
#[cfg(feature = "verify")]
pub struct Answer<S: Read + Write> {
    connection: Connection<S>,
    expected: ReportData,
    quote: Vec<u8>,
}

#[cfg(feature = "verify")]
impl<S: Read + Write> Answer<S> {
    /// The server's quote, by which a caller can choose certificates for the verifier.
    pub fn quote(&self) -> &[u8] {
        &self.quote
    }

    /// Returns the verdict, and only with a trusted one the means to send the secret. The challenge
    /// takes the place of any report data that `required` names.
    pub fn verify(
        self,
        verifier: &Verifier,
        required: &Requirements,
        at: std::time::SystemTime,
    ) -> (Verdict, Option<Recipient<S>>) {
        let mut required = required.clone();
        required.policy.report_data = Some(self.expected);
        let verdict = verifier.verify_quote_with(&self.quote, &required, at);
        let is_trusted = matches!(verdict, Verdict::Trusted(_));
        (verdict, is_trusted.then_some(Recipient(self.connection)))
    }
}

/// An enclave that has met the policy in this very connection.
#[cfg(feature = "verify")]
pub struct Recipient<S: Read + Write>(Connection<S>);

#[cfg(feature = "verify")]
impl<S: Read + Write> Recipient<S> {
    /// Sends the secret, and returns when the enclave has kept it.
    pub fn send(mut self, secret: &[u8]) -> Result<()> {
        self.0.send(secret)?;
        match &self.0.receive()?[..] {
            [0] => Ok(()),
            answer => Err(Error::Declined(crate::error::printable(
                answer.get(1..).unwrap_or_default(),
            ))),
        }
    }
}

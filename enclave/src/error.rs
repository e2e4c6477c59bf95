//! The crate's one error type.

use std::io;

/// The result of whatever can fail here.
pub type Result<T> = std::result::Result<T, Error>;

/// Why something failed. No variant holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program was not built for `x86_64-fortanix-unknown-sgx`.
    #[error("this works only in an enclave")]
    NotInEnclave,
    /// A blob is too short, or does not start as one of its kind does.
    #[error("the blob is cut short, or of another kind")]
    NotABlob,
    /// A blob is in a format that this version of the crate does not know.
    #[error("the blob has format {0}, which needs a later version of nestedsgx-enclave")]
    UnknownFormat(u8),
    /// A sealed blob does not open under this enclave's key and this label.
    #[error("MAC mismatch: the blob is damaged, or another enclave's or platform's")]
    MacMismatch,
    /// An enclave with a higher ISVSVN has sealed the blob.
    #[error("SGX_INVALID_ISVSVN: a newer enclave sealed this")]
    NewerEnclave,
    /// The blob was sealed under newer firmware or a newer monitor, or in the other kind of launch.
    #[error("SGX_INVALID_CPUSVN: no key for that platform version")]
    NewerPlatform,
    /// A blob does not open under this [`Secret`](crate::secret::Secret) and this label.
    #[error("the blob is damaged, or under another secret or label")]
    WrongSecret,
    /// An argument is outside its limits.
    #[error("{0}")]
    Invalid(String),
    /// One of the guest's services is not there, or has failed.
    #[error("the {name} service: {problem}")]
    Service {
        /// `quoting` or `storage`.
        name: &'static str,
        /// What went wrong, and what to do about it.
        problem: String,
    },
    /// The peer's evidence does not meet the policy.
    #[cfg(feature = "verify")]
    #[error("refused the peer: {0}")]
    Refused(nestedsgx_verifier::Refusal),
    /// The server does not speak the protocol of [`provision`](crate::provision).
    #[error("the server takes no secret")]
    TakesNoSecret,
    /// The enclave has not kept the secret, for the reason that it gives.
    #[error("the enclave declined the secret: {0}")]
    Declined(String),
    /// A connection has failed, or its peer has broken the rules of TLS.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Something has failed that no input can make fail, such as RDRAND.
    #[error("{0}")]
    Internal(String),
}

/// Makes one short line of text that a peer or the guest has chosen. A service may well pass an error
/// on to its client, who must not take any of it for a further answer.
pub(crate) fn printable(text: &[u8]) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(300)]);
    start.replace(char::is_control, " ")
}

impl From<rustls::Error> for Error {
    fn from(error: rustls::Error) -> Self {
        io::Error::new(io::ErrorKind::InvalidData, error).into()
    }
}

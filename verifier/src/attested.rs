//! The certificate of an attested TLS server: a quote in an extension, bound to the server's key.

use sha2::{Digest, Sha256};
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};

use crate::{Link, Reason, Refusal, ReportData, input};

/// The extension whose value is the quote. It is in Intel's arc, where RA-TLS has its SGX quote.
const QUOTE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113741.1337.6");

/// What a server's certificate holds. Nothing in it has been verified.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttestedKey {
    /// The quote.
    pub quote: Vec<u8>,
    /// What the quote's report data must be, if it vouches for the certificate's key: the SHA-256
    /// of the DER SubjectPublicKeyInfo, and zeros.
    pub binding: ReportData,
}

impl AttestedKey {
    /// Reads a file with one X.509 certificate, in PEM or DER. An ordinary certificate is refused
    /// with [`Reason::QuoteMissing`].
    pub fn read(file: &[u8]) -> Result<Self, Refusal> {
        let objects = input::plain_objects(file)?;
        let [der] = &objects[..] else {
            let message = format!("expected one certificate, not {}", objects.len());
            return Err(Refusal::malformed(message));
        };
        let damaged = |error| Refusal::malformed(format!("not an X.509 certificate: {error}"));
        let certificate = x509_cert::Certificate::from_der(der).map_err(damaged)?;
        let tbs = certificate.tbs_certificate();
        let mut extensions = tbs.extensions().into_iter().flatten();
        let Some(extension) = extensions.find(|extension| extension.extn_id == QUOTE) else {
            let message = "the certificate holds no quote, so it is not an enclave's";
            return Err(Refusal::new(Reason::QuoteMissing, Link::Quote, message));
        };
        let key = tbs.subject_public_key_info().to_der().map_err(damaged)?;
        Ok(Self {
            quote: extension.extn_value.as_bytes().into(),
            binding: ReportData::new(&Sha256::digest(key))?,
        })
    }

    /// Like [`Self::read`], but gives `None` for other evidence, such as a quote. A file in PEM or DER
    /// must be an attested certificate.
    pub fn detect(file: &[u8]) -> Result<Option<Self>, Refusal> {
        match Self::read(file) {
            Err(refusal) if refusal.reason.is_unreadable() && !input::is_pem_or_der(file) => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

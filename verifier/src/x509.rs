//! Parses X.509 certificates, and verifies the RSA-PSS signatures on certificates and CRLs.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rsa::pkcs8::DecodePublicKey;
use sha2::Sha384;
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5912::ID_RSASSA_PSS;
use x509_cert::der::{self, DateTime, Decode, Encode, Reader, SliceReader};
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage};
use x509_cert::name::Name;
use x509_cert::time::Time;
use x509_cert::{TbsCertificate, spki::AlgorithmIdentifierOwned};

use crate::{Link, Reason, Refusal};

/// Whole seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs(),
        )
    }
}

impl From<Time> for Moment {
    fn from(time: Time) -> Self {
        Self(time.to_unix_duration().as_secs())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DateTime::from_unix_duration(Duration::from_secs(self.0)) {
            Ok(time) => time.fmt(f),
            Err(_) => write!(f, "{} seconds after 1970", self.0),
        }
    }
}

pub(crate) fn check_validity(
    link: Link,
    name: &str,
    validity: &RangeInclusive<Moment>,
    at: Moment,
) -> Result<(), Refusal> {
    let (reason, state) = match at {
        at if at < *validity.start() => (Reason::CertificateNotYetValid, "is not valid yet"),
        at if at > *validity.end() => (Reason::CertificateExpired, "has expired"),
        _ => return Ok(()),
    };
    let period = format!("valid from {} to {}", validity.start(), validity.end());
    Err(Refusal::new(reason, link, format!("{name} {state}"))
        .values(format!("valid at {at}"), period))
}

/// Returns the common name, or the whole name if it has none. Control characters are escaped, since
/// the name is untrusted and may be printed.
pub(crate) fn common_name(name: &Name) -> String {
    match name.common_name() {
        Ok(Some(name)) => name.value().escape_debug().to_string(),
        _ => name.to_string().escape_debug().to_string(),
    }
}

/// The signed bytes of a certificate or a CRL, exactly as they were received, and their signature.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Signed {
    message: Vec<u8>,
    /// `None` if the signed and the unsigned algorithm identifier differ, the algorithm is not
    /// RSA-PSS, or the signature is not a whole number of bytes. No key verifies such an object.
    signature: Option<Vec<u8>>,
}

impl Signed {
    pub(crate) fn new(
        der: &[u8],
        [inner, outer]: [&AlgorithmIdentifierOwned; 2],
        signature: &der::asn1::BitString,
    ) -> der::Result<Self> {
        let message = SliceReader::new(AnyRef::from_der(der)?.value())?
            .tlv_bytes()?
            .to_vec();
        // The PSS parameters are compared but not parsed: only SHA-384 is ever
        // tried, and AMD has spelled them in ways that strict parsers reject.
        let sound = inner == outer && inner.oid == ID_RSASSA_PSS;
        Ok(Self {
            message,
            signature: signature.as_bytes().filter(|_| sound).map(Vec::from),
        })
    }

    pub(crate) fn is_by(&self, key: &rsa::PublicKey) -> bool {
        let verify = |signature| key.pss_verify::<Sha384>(&self.message, signature).is_ok();
        self.signature.as_deref().is_some_and(verify)
    }
}

/// A certificate's public key. The kind of key, and not the certificate's name, decides whether the
/// certificate is a leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// The key of a root or an intermediate.
    Rsa(rsa::PublicKey),
    /// The key of a VCEK or VLEK.
    P384(p384::ecdsa::VerifyingKey),
}

/// A parsed X.509 certificate with an RSA or P-384 key. Its signature has not been verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub(crate) tbs: TbsCertificate,
    pub(crate) signed: Signed,
    pub(crate) key: Key,
}

impl Certificate {
    /// Parses exactly one certificate in DER.
    pub fn from_der(der: &[u8]) -> Result<Self, Refusal> {
        let damaged =
            |error| Refusal::malformed(format!("not an X.509 certificate or CRL: {error}"));
        let parsed = x509_cert::Certificate::from_der(der).map_err(damaged)?;
        let tbs = parsed.tbs_certificate().clone();
        let algorithms = [tbs.signature(), parsed.signature_algorithm()];
        let signed = Signed::new(der, algorithms, parsed.signature()).map_err(damaged)?;
        let key = tbs.subject_public_key_info().to_der().map_err(damaged)?;
        let key = DecodePublicKey::from_public_key_der(&key)
            .map(Key::P384)
            .or_else(|_| DecodePublicKey::from_public_key_der(&key).map(Key::Rsa))
            .map_err(|_| {
                let name = common_name(tbs.subject());
                Refusal::malformed(format!("the key of {name} is neither P-384 nor RSA"))
            })?;
        Ok(Self { tbs, signed, key })
    }

    /// The subject's common name, such as `SEV-VCEK`, with control characters escaped.
    pub fn subject(&self) -> String {
        common_name(self.tbs.subject())
    }

    /// The issuer's common name, such as `SEV-Milan`, with control characters escaped.
    pub fn issuer(&self) -> String {
        common_name(self.tbs.issuer())
    }

    /// Whether the issuer's name is one of the emulator's. Anyone can forge a name, so this may only
    /// choose a message, and never makes anything trusted.
    pub fn says_emulated(&self) -> bool {
        self.issuer().contains("emulated")
    }

    /// The start and the end of the certificate's validity period, in RFC 3339 form.
    pub fn period(&self) -> [String; 2] {
        let validity = self.validity();
        [validity.start().to_string(), validity.end().to_string()]
    }

    pub(crate) fn validity(&self) -> RangeInclusive<Moment> {
        let validity = self.tbs.validity();
        validity.not_before.into()..=validity.not_after.into()
    }

    /// The position that this certificate would have in a chain, judging by its key and its names.
    pub fn link(&self) -> Link {
        match self.key {
            Key::P384(_) => Link::Leaf,
            Key::Rsa(_) if self.tbs.subject() == self.tbs.issuer() => Link::Root,
            Key::Rsa(_) => Link::Intermediate,
        }
    }

    pub(crate) fn rsa_key(&self) -> Option<&rsa::PublicKey> {
        match &self.key {
            Key::Rsa(key) => Some(key),
            Key::P384(_) => None,
        }
    }

    pub(crate) fn extension(&self, oid: ObjectIdentifier) -> Option<&[u8]> {
        let extension = self
            .tbs
            .extensions()?
            .iter()
            .find(|extension| extension.extn_id == oid)?;
        Some(extension.extn_value.as_bytes())
    }

    pub(crate) fn off_profile(&self, fault: impl fmt::Display) -> Refusal {
        Refusal::new(
            Reason::CertificateProfile,
            self.link(),
            format!("{} {fault}", self.subject()),
        )
    }

    /// Checks that the certificate is valid at `at` and has no unknown critical extension. Unless
    /// it is a leaf, it must also be allowed to sign certificates.
    pub(crate) fn check_usable(&self, at: Moment) -> Result<(), Refusal> {
        let understood = [BasicConstraints::OID, KeyUsage::OID];
        let mut extensions = self.tbs.extensions().into_iter().flatten();
        if let Some(unknown) = extensions.find(|e| e.critical && !understood.contains(&e.extn_id)) {
            let oid = unknown.extn_id;
            return Err(self.off_profile(format!("has the unknown critical extension {oid}")));
        }
        if self.link() != Link::Leaf {
            let is_ca = matches!(
                self.tbs.get_extension(),
                Ok(Some((_, BasicConstraints { ca: true, .. })))
            );
            let signs = matches!(self.tbs.get_extension::<KeyUsage>(), Ok(Some((_, usage))) if usage.key_cert_sign());
            if !(is_ca && signs) {
                return Err(self.off_profile("may not sign certificates"));
            }
        }
        check_validity(self.link(), &self.subject(), &self.validity(), at)
    }
}

//! The server's self-signed certificate, with the quote in an extension.

use p384::ecdsa::{DerSignature, SigningKey};
use sha2::{Digest, Sha256};
use x509_cert::builder::{self, Builder, CertificateBuilder, profile::BuilderProfile};
use x509_cert::der::asn1::{Ia5String, ObjectIdentifier, OctetString};
use x509_cert::der::{DateTime, Encode};
use x509_cert::ext::pkix::{SubjectAltName, name::GeneralName};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::spki::{SubjectPublicKeyInfoOwned, SubjectPublicKeyInfoRef};
use x509_cert::time::{Time, Validity};
use x509_cert::{TbsCertificate, serial_number::SerialNumber};

use super::Quoter;
use crate::{Error, Result, random};

/// The extension whose value is the quote. It is in Intel's arc, where RA-TLS has its SGX quote.
const QUOTE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113741.1337.6");

struct Profile {
    host: Ia5String,
    quote: Vec<u8>,
}

impl BuilderProfile for Profile {
    fn get_issuer(&self, subject: &Name) -> Name {
        subject.clone()
    }

    fn get_subject(&self) -> Name {
        "CN=NestedSGX enclave".parse().expect("it is well formed")
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef<'_>,
        _: SubjectPublicKeyInfoRef<'_>,
        tbs: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let host = SubjectAltName(vec![GeneralName::DnsName(self.host.clone())]);
        let quote = Extension {
            extn_id: QUOTE,
            // A TLS library refuses a certificate with a critical extension that it does not know.
            critical: false,
            extn_value: OctetString::new(self.quote.clone())?,
        };
        Ok(vec![
            (false, &host).to_extension(tbs.subject(), &[])?,
            quote,
        ])
    }
}

fn internal(error: impl ToString) -> Error {
    Error::Internal(format!("cannot make a certificate: {}", error.to_string()))
}

/// The certificate in DER. Its quote's report data is the SHA-256 of its SubjectPublicKeyInfo.
pub fn issue(key: &SigningKey, host: &str, quoter: &Quoter) -> Result<Vec<u8>> {
    let host = Ia5String::new(host)
        .map_err(|_| Error::Invalid(format!("the host name {host:?} is not ASCII")))?;
    let public = SubjectPublicKeyInfoOwned::from_key(key.verifying_key()).map_err(internal)?;
    let mut report_data = [0; 64];
    report_data[..32].copy_from_slice(&Sha256::digest(public.to_der().map_err(internal)?));
    let quote = quoter(&report_data)?;

    // An enclave's clock is the guest's, so dates would promise what the enclave cannot know.
    let start = DateTime::new(2020, 1, 1, 0, 0, 0).map_err(internal)?;
    let validity = Validity::new(start.into(), Time::INFINITY);
    let serial = SerialNumber::from(u64::from_ne_bytes(random()?) | 1);
    let builder = CertificateBuilder::new(Profile { host, quote }, serial, validity, public);
    let certificate = builder.and_then(|builder| builder.build::<_, DerSignature>(key));
    certificate.map_err(internal)?.to_der().map_err(internal)
}

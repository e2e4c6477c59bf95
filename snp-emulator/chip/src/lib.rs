//! Stands in for AMD's key distribution service: an ARK and an ASK that issue
//! VCEKs for emulated chips.
//!
//! The certificates are real X.509 in AMD's profile, and their names say
//! "emulated". They prove nothing, since the host holds every private key.

#![forbid(unsafe_code)]

mod profile;

use std::ops::Range;
use std::thread;
use std::time::SystemTime;

use pem::{EncodeConfig, LineEnding, Pem};
use rsa::pkcs8::{DecodePrivateKey, EncodePrivateKey};
use rsa::pss;
use sha2::Sha384;
use snp::tcb::TcbVersion;
use x509_cert::Certificate;
use x509_cert::builder::{Builder, CertificateBuilder, CrlBuilder};
use x509_cert::crl::RevokedCert;
use x509_cert::der::{Decode, Encode, asn1::Uint};
use x509_cert::ext::pkix::CrlNumber;
use x509_cert::spki::SubjectPublicKeyInfoOwned;
use x509_cert::time::{Time, Validity};
use zeroize::Zeroizing;

use crate::profile::Role;

const KEY_BITS: usize = 4096;

/// Why a certificate could not be issued, or an authority not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is not what [`Authority::to_pem`] wrote.
    #[error("the emulated ARK and ASK are damaged: {0}")]
    Damaged(String),
    /// The system gave no random numbers.
    #[error("cannot make a key: {0}")]
    Generation(#[from] rsa::Error),
    /// A value has no encoding, such as a time before 1970.
    #[error("cannot encode a certificate: {0}")]
    Encoding(#[from] x509_cert::der::Error),
    /// A public key has no encoding.
    #[error("cannot encode a public key: {0}")]
    PublicKey(#[from] x509_cert::spki::Error),
    /// A private key has no encoding.
    #[error("cannot encode a private key: {0}")]
    PrivateKey(#[from] rsa::pkcs8::Error),
    /// Signing failed.
    #[error("cannot sign a certificate: {0}")]
    Signing(#[from] x509_cert::builder::Error),
}

/// A certificate in DER, and its private key.
struct Issuer {
    certificate: Vec<u8>,
    key: rsa::PrivateKey,
}

/// An emulated ARK and ASK. One authority serves any number of chips.
pub struct Authority {
    ark: Issuer,
    ask: Issuer,
}

impl Authority {
    /// Makes two RSA-4096 keys, which takes seconds: keep the result.
    pub fn generate(validity: Range<SystemTime>) -> Result<Self, Error> {
        let generate = || rsa::PrivateKey::new(&mut getrandom::SysRng, KEY_BITS);
        let (ark, ask) = thread::scope(|scope| {
            let ask = scope.spawn(generate);
            (
                generate(),
                ask.join().expect("key generation does not panic"),
            )
        });
        let (ark, ask) = (ark?, ask?);
        let certify = |role, key: &rsa::PrivateKey| {
            let public = SubjectPublicKeyInfoOwned::from_key(&key.to_public_key())?;
            let certificate = issue(role, public, &validity, &ark)?;
            Ok::<_, Error>(Issuer {
                certificate,
                key: key.clone(),
            })
        };
        Ok(Self {
            ark: certify(Role::Ark, &ark)?,
            ask: certify(Role::Ask, &ask)?,
        })
    }

    /// The ARK's certificate and private key, then the ASK's.
    pub fn to_pem(&self) -> Result<Zeroizing<String>, Error> {
        let mut text = Zeroizing::new(String::new());
        for issuer in [&self.ark, &self.ask] {
            text.push_str(&certificate_pem(&issuer.certificate));
            text.push_str(&encode_pem(
                "PRIVATE KEY",
                issuer.key.to_pkcs8_der()?.as_bytes(),
            ));
        }
        Ok(text)
    }

    /// Reads what [`to_pem`](Self::to_pem) wrote.
    pub fn from_pem(text: &str) -> Result<Self, Error> {
        let blocks = pem::parse_many(text).map_err(damaged)?;
        let [ark, ark_key, ask, ask_key] = &blocks[..] else {
            return Err(damaged(format!("{} PEM blocks, not 4", blocks.len())));
        };
        let ark_key = rsa::PrivateKey::from_pkcs8_der(ark_key.contents()).map_err(damaged)?;
        let ask_key = rsa::PrivateKey::from_pkcs8_der(ask_key.contents()).map_err(damaged)?;
        let root = ark_key.to_public_key();
        Ok(Self {
            ark: Issuer::checked(ark.contents(), ark_key, &root)?,
            ask: Issuer::checked(ask.contents(), ask_key, &root)?,
        })
    }

    /// The root certificate in DER, for a verifier to trust.
    pub fn ark(&self) -> &[u8] {
        &self.ark.certificate
    }

    /// The intermediate certificate in DER.
    pub fn ask(&self) -> &[u8] {
        &self.ask.certificate
    }

    /// Issues the DER certificate of a chip's key for one TCB, in Milan's layout.
    pub fn issue_vcek(
        &self,
        key: &p384::PublicKey,
        chip_id: &[u8; 64],
        tcb: TcbVersion,
        validity: Range<SystemTime>,
    ) -> Result<Vec<u8>, Error> {
        let public = SubjectPublicKeyInfoOwned::from_key(key)?;
        issue(
            Role::Vcek { chip_id, tcb },
            public,
            &validity,
            &self.ask.key,
        )
    }

    /// Issues the ARK's revocation list in DER, naming these DER certificates.
    pub fn issue_crl(
        &self,
        revoked: &[&[u8]],
        validity: Range<SystemTime>,
    ) -> Result<Vec<u8>, Error> {
        let this_update = Time::try_from(validity.start)?;
        let number = CrlNumber(Uint::new(
            &this_update.to_unix_duration().as_secs().to_be_bytes(),
        )?);
        let ark = Certificate::from_der(self.ark())?;
        let mut builder: CrlBuilder = CrlBuilder::new_with_this_update(&ark, number, this_update)?
            .with_next_update(Some(validity.end.try_into()?));
        for der in revoked {
            let entry = RevokedCert {
                serial_number: Certificate::from_der(der)?
                    .tbs_certificate()
                    .serial_number()
                    .clone(),
                revocation_date: this_update,
                crl_entry_extensions: None,
            };
            builder = builder.with_certificates([entry].into_iter());
        }
        Ok(builder
            .build::<_, pss::Signature>(&signer(&self.ark.key))?
            .to_der()?)
    }
}

impl Issuer {
    /// Pairs a stored certificate with its key, if it is intact and they belong together.
    fn checked(der: &[u8], key: rsa::PrivateKey, root: &rsa::PublicKey) -> Result<Self, Error> {
        let certificate = Certificate::from_der(der).map_err(damaged)?;
        let tbs = certificate.tbs_certificate();
        root.pss_verify::<Sha384>(&tbs.to_der()?, certificate.signature().raw_bytes())
            .map_err(|_| damaged("the ARK did not sign a certificate"))?;
        if *tbs.subject_public_key_info()
            != SubjectPublicKeyInfoOwned::from_key(&key.to_public_key())?
        {
            return Err(damaged("a key does not belong to its certificate"));
        }
        Ok(Self {
            certificate: der.to_vec(),
            key,
        })
    }
}

/// A DER certificate as PEM.
pub fn certificate_pem(der: &[u8]) -> String {
    encode_pem("CERTIFICATE", der)
}

/// A DER revocation list as PEM.
pub fn crl_pem(der: &[u8]) -> String {
    encode_pem("X509 CRL", der)
}

fn encode_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

fn signer(key: &rsa::PrivateKey) -> pss::SigningKey<Sha384> {
    pss::SigningKey::new(key.clone())
}

fn issue(
    role: Role,
    key: SubjectPublicKeyInfoOwned,
    validity: &Range<SystemTime>,
    issuer: &rsa::PrivateKey,
) -> Result<Vec<u8>, Error> {
    let validity = Validity::new(validity.start.try_into()?, validity.end.try_into()?);
    let builder = CertificateBuilder::new(role, role.serial(), validity, key)?;
    Ok(builder
        .build::<_, pss::Signature>(&signer(issuer))?
        .to_der()?)
}

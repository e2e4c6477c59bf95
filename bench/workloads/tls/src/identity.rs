//! The server's bare P-384 key: how it is made, and how the client checks its signature.

use std::sync::Arc;

use p384::ecdsa::signature::Verifier as _;
use p384::ecdsa::{self, DerSignature, VerifyingKey};
use p384::elliptic_curve::Generate;
use p384::pkcs8::{DecodePublicKey, EncodePublicKey};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use crate::key::{Key, SCHEME};

pub fn generate() -> anyhow::Result<Arc<CertifiedKey>> {
    let key = ecdsa::SigningKey::generate();
    let public = key.verifying_key().to_public_key_der()?.into_vec();
    Ok(CertifiedKey::new(vec![public.into()], Arc::new(Key(key))).into())
}

/// Accepts any key that the server holds. The workload also runs outside an enclave, with no quote.
#[derive(Debug)]
pub struct AnyKey;

impl ServerCertVerifier for AnyKey {
    fn requires_raw_public_keys(&self) -> bool {
        true
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SCHEME]
    }

    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = VerifyingKey::from_public_key_der(key).or(Err(CertificateError::BadEncoding))?;
        DerSignature::from_bytes(signed.signature())
            .and_then(|signature| key.verify(message, &signature))
            .or(Err(CertificateError::BadSignature))?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("TLS 1.2 is not offered".into()))
    }
}

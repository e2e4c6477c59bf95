//! The end that checks evidence: usually the client, and the server too if its client is an enclave.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::SystemTime;

use nestedsgx_verifier::{Claims, ReportData, Requirements, Verifier};
use p384::ecdsa::signature::Verifier as _;
use p384::ecdsa::{DerSignature, VerifyingKey};
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Side, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::{Decode, referenced::OwnedToRef};

use super::connection::shake_hands;
use super::{Connection, key, provider};
use crate::{Error, Result, quote};

/// Shakes hands with a server, and checks that its certificate is that of an enclave as `required`.
///
/// AMD's certificates must be valid `at` the time given. In an enclave the clock is the guest's, which
/// can thus hide that one has expired.
pub fn connect<S: Read + Write>(
    socket: S,
    verifier: &Verifier,
    required: &Requirements,
    at: SystemTime,
) -> Result<(Connection<S>, Claims)> {
    let connection = connect_unverified(socket)?;
    let certificate = connection.server_certificate();
    let verdict = verifier.verify_certificate(certificate, required, at);
    Ok((connection, verdict.into_result().map_err(Error::Refused)?))
}

/// Shakes hands with a server that is unknown until [`Connection::verify`] succeeds.
pub fn connect_unverified<S: Read + Write>(socket: S) -> Result<Connection<S>> {
    Connection::open(socket, None)
}

impl<S: Read + Write> Connection<S> {
    pub(crate) fn open(mut socket: S, protocol: Option<&[u8]>) -> Result<Self> {
        let mut config = ClientConfig::builder_with_provider(provider::new())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyKey))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        config.enable_sni = false;
        config.alpn_protocols.extend(protocol.map(Vec::from));
        let name = ServerName::try_from("enclave.invalid").expect("it is a DNS name");
        let mut tls = ClientConnection::new(config.into(), name)?.into();
        shake_hands(&mut tls, &mut socket)?;
        let shown = tls.peer_certificates().and_then(<[_]>::first);
        let shown = shown.ok_or(rustls::Error::NoCertificatesPresented)?[..].into();
        Ok(Self::new(
            tls,
            socket,
            shown,
            Arc::new(quote::with_report_data),
        ))
    }

    pub(crate) fn protocol(&self) -> Option<&[u8]> {
        self.tls.alpn_protocol()
    }

    /// Receives the quote of the peer's [`Connection::prove`], and checks that it is for this session
    /// and as `required`. The session takes the place of any report data that `required` names.
    pub fn verify(
        &mut self,
        verifier: &Verifier,
        required: &Requirements,
        at: SystemTime,
    ) -> Result<Claims> {
        let expected = self.session_data(match self.side() {
            Side::Client => Side::Server,
            Side::Server => Side::Client,
        })?;
        let mut required = required.clone();
        required.policy.report_data = Some(ReportData(expected));
        let verdict = verifier.verify_quote_with(&self.receive()?, &required, at);
        verdict.into_result().map_err(Error::Refused)
    }
}

/// Accepts any certificate whose key the server holds. Whose key it is, a quote says later.
#[derive(Debug)]
struct AnyKey;

impl ServerCertVerifier for AnyKey {
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![key::SCHEME]
    }

    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        let certificate =
            Certificate::from_der(certificate).or(Err(CertificateError::BadEncoding))?;
        let key = certificate.tbs_certificate().subject_public_key_info();
        let key =
            VerifyingKey::try_from(key.owned_to_ref()).or(Err(CertificateError::BadEncoding))?;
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
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::Error::General("TLS 1.2 is not offered".into()))
    }
}

//! How rustls is set up at each end: a bare key, and a full handshake for every connection.

use std::sync::Arc;

use anyhow::Result;
use rustls::client::Resumption;
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ServerConfig};

use crate::{identity, provider};

pub fn server(key: Arc<CertifiedKey>) -> Result<Arc<ServerConfig>> {
    let mut config = ServerConfig::builder_with_provider(provider::new())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

pub fn client() -> Result<Arc<ClientConfig>> {
    let mut config = ClientConfig::builder_with_provider(provider::new())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(identity::AnyKey))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

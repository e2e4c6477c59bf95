//! The enclave's end.

use std::io::{self, Read, Write};
use std::sync::Arc;

use p384::ecdsa::SigningKey;
use p384::elliptic_curve::Generate;
use rustls::ServerConfig;
use rustls::server::{Acceptor, NoServerSessionStorage};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::connection::shake_hands;
use super::key::Key;
use super::{Connection, Quoter, certificate, provider};
use crate::provision::{ALPN, Offer};
use crate::{Result, quote};

/// The most that a client may send before its handshake has finished. rustls would take a hello of
/// 64 KiB, whose parsed form can fill megabytes of a small heap. Two with post-quantum keys fit.
const MAX_HANDSHAKE: usize = 8 << 10;

/// A TLS server's key and its attested certificate. Threads can share it.
pub struct Server {
    certificate: Arc<[u8]>,
    for_clients: Arc<ServerConfig>,
    for_owners: Arc<ServerConfig>,
    quoter: Quoter,
}

/// What has come to a [`Server`]. Neither kind of peer has been authenticated.
pub enum Incoming<S: Read + Write> {
    /// A client of the service.
    Client(Connection<S>),
    /// Somebody who offers a secret. Drop it to take none.
    Secret(Offer<S>),
}

impl Server {
    /// Makes a key that never leaves the enclave, and gets a quote for it. `host` is the DNS name in
    /// the certificate, for TLS libraries that want one. The quote does not vouch for that name.
    pub fn new(host: &str) -> Result<Self> {
        Self::with_quoter(host, quote::with_report_data)
    }

    /// Like [`Self::new`], with another source of quotes than [`quote::with_report_data`].
    pub fn with_quoter(
        host: &str,
        quoter: impl Fn(&[u8; 64]) -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (key, quoter): (_, Quoter) = (SigningKey::generate(), Arc::new(quoter));
        let certificate = certificate::issue(&key, host, &quoter)?;
        Self::with_key(key, certificate, quoter)
    }

    fn with_key(key: SigningKey, certificate: Vec<u8>, quoter: Quoter) -> Result<Self> {
        let certified = CertifiedKey::new(vec![certificate.clone().into()], Arc::new(Key(key)));
        let mut for_clients = ServerConfig::builder_with_provider(provider::new())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
        // A resumed session would show no certificate to check.
        for_clients.session_storage = Arc::new(NoServerSessionStorage {});
        for_clients.send_tls13_tickets = 0;
        let mut for_owners = for_clients.clone();
        for_owners.alpn_protocols = vec![ALPN.into()];
        Ok(Self {
            certificate: certificate.into(),
            for_clients: for_clients.into(),
            for_owners: for_owners.into(),
            quoter,
        })
    }

    /// The certificate, in DER.
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    /// Shakes hands with a peer. Fortanix's target has no timeouts on sockets, so a silent peer
    /// keeps the calling thread for as long as it stays connected.
    pub fn accept<S: Read + Write>(&self, mut stream: S) -> Result<Incoming<S>> {
        let mut socket = Rationed {
            socket: &mut stream,
            left: MAX_HANDSHAKE,
        };
        let mut acceptor = Acceptor::default();
        let hello = loop {
            if acceptor.read_tls(&mut socket)? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            if let Some(hello) = acceptor.accept().map_err(|it| refuse(it, &mut socket))? {
                break hello;
            }
        };
        // Once a server lists a protocol, rustls refuses every client that asks for others only.
        let protocols = hello.client_hello().alpn();
        let is_owner = protocols.is_some_and(|mut names| names.any(|name| name == ALPN));
        let config = match is_owner {
            true => self.for_owners.clone(),
            false => self.for_clients.clone(),
        };
        let tls = (hello.into_connection(config)).map_err(|it| refuse(it, &mut socket))?;
        let mut tls = tls.into();
        shake_hands(&mut tls, &mut socket)?;
        let connection =
            Connection::new(tls, stream, self.certificate.clone(), self.quoter.clone());
        Ok(match is_owner {
            true => Incoming::Secret(Offer(connection)),
            false => Incoming::Client(connection),
        })
    }
}

/// A socket from which only so many bytes can be read.
struct Rationed<S> {
    socket: S,
    left: usize,
}

impl<S: Read> Read for Rationed<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            return Err(io::Error::other("the client's handshake is too long"));
        }
        let size = (&mut self.socket).take(self.left as u64).read(buffer)?;
        self.left -= size;
        Ok(size)
    }
}

impl<S: Write> Write for Rationed<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

/// Tells the peer why its hello is refused, if it still listens.
fn refuse(
    (error, mut alert): (rustls::Error, rustls::server::AcceptedAlert),
    socket: &mut impl Write,
) -> rustls::Error {
    let _ = alert.write_all(socket);
    error
}

#[cfg(all(test, feature = "verify"))]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    #[test]
    fn a_long_hello_is_not_read_to_its_end() {
        let server = Server::with_quoter("localhost", |_| Ok(Vec::new())).unwrap();
        let mut hello = b"\x16\x03\x01\x40\x00\x01\x00\x3F\xFC".to_vec();
        hello.resize(5 + 0x4000, 0);
        let error = server.accept(io::Cursor::new(hello)).err().unwrap();
        assert!(error.to_string().contains("too long"), "{error}");
    }

    #[test]
    fn a_copied_certificate_is_of_no_use_without_its_key() {
        let genuine = Server::with_quoter("localhost", |_| Ok(Vec::new())).unwrap();
        let (certificate, quoter) = (genuine.certificate().into(), genuine.quoter.clone());
        let copy = Server::with_key(SigningKey::generate(), certificate, quoter).unwrap();
        let [genuine, copy] = [genuine, copy].map(|server| {
            let (near, far) = UnixStream::pair().unwrap();
            thread::spawn(move || server.accept(far).map(drop));
            crate::tls::connect_unverified(near).map(drop)
        });
        genuine.unwrap();
        assert!(copy.unwrap_err().to_string().contains("BadSignature"));
    }
}

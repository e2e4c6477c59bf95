//! A connection after its handshake, at either end.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::{Side, Stream};
use zeroize::Zeroizing;

use super::Quoter;
use crate::{Error, Result};

/// The longest message of [`Connection::send`].
pub const MAX_MESSAGE: usize = u16::MAX as usize;

/// An encrypted stream of bytes, which can also carry whole messages.
pub struct Connection<S: Read + Write> {
    pub(super) tls: rustls::Connection,
    socket: S,
    server_certificate: Arc<[u8]>,
    quoter: Quoter,
}

pub(super) fn shake_hands(
    tls: &mut rustls::Connection,
    socket: &mut (impl Read + Write),
) -> Result<()> {
    while tls.is_handshaking() || tls.wants_write() {
        if tls.complete_io(socket)? == (0, 0) {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
    }
    Ok(())
}

impl<S: Read + Write> Connection<S> {
    /// Takes over after [`shake_hands`].
    pub(super) fn new(
        tls: rustls::Connection,
        socket: S,
        server_certificate: Arc<[u8]>,
        quoter: Quoter,
    ) -> Self {
        Self {
            tls,
            socket,
            server_certificate,
            quoter,
        }
    }

    /// The server's certificate in DER, at whichever end this is.
    pub fn server_certificate(&self) -> &[u8] {
        &self.server_certificate
    }

    /// Sends this enclave's quote for this end of this session, which the peer checks with `verify`.
    pub fn prove(&mut self) -> Result<()> {
        self.send_quote(&self.session_data(self.side())?)
    }

    pub(crate) fn send_quote(&mut self, report_data: &[u8; 64]) -> Result<()> {
        self.send(&(self.quoter)(report_data)?)
    }

    pub(super) fn side(&self) -> Side {
        match self.tls {
            rustls::Connection::Client(_) => Side::Client,
            rustls::Connection::Server(_) => Side::Server,
        }
    }

    /// The report data of an enclave at this `side`. RFC 5705 leaves such labels to private use.
    pub(super) fn session_data(&self, side: Side) -> Result<[u8; 64]> {
        let label: &[u8] = match side {
            Side::Client => b"EXPERIMENTAL NestedSGX client",
            Side::Server => b"EXPERIMENTAL NestedSGX server",
        };
        Ok(self.tls.export_keying_material([0; 64], label, None)?)
    }

    /// Sends one message: its length in two bytes, big-endian, and then its bytes.
    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        let length = u16::try_from(message.len())
            .map_err(|_| Error::Invalid(format!("a message has at most {MAX_MESSAGE} bytes")))?;
        self.write_all(&Zeroizing::new([&length.to_be_bytes(), message].concat()))?;
        Ok(self.flush()?)
    }

    /// Receives one message.
    pub fn receive(&mut self) -> Result<Zeroizing<Vec<u8>>> {
        let mut length = [0; 2];
        self.read_exact(&mut length)?;
        let mut message = Zeroizing::new(vec![0; u16::from_be_bytes(length).into()]);
        self.read_exact(&mut message)?;
        Ok(message)
    }

    /// Tells the peer that it has had everything. If the connection is only dropped, as after an error,
    /// the peer sees the stream as cut short.
    pub fn close(mut self) -> Result<()> {
        self.tls.send_close_notify();
        Ok(self.flush()?)
    }

    fn with_stream<T>(&mut self, action: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        match &mut self.tls {
            rustls::Connection::Client(tls) => action(&mut Stream::new(tls, &mut self.socket)),
            rustls::Connection::Server(tls) => action(&mut Stream::new(tls, &mut self.socket)),
        }
    }
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

impl<S: Read + Write> Read for Connection<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_stream(|stream| stream.read(buffer))
    }
}

impl<S: Read + Write> Write for Connection<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with_stream(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with_stream(|stream| stream.flush())
    }
}

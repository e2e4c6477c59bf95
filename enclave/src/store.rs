//! Files, through `nestedsgx-quote serve --store DIR`. Fortanix's target has none of its own.
//!
//! The guest keeps the files, so it can read, change, remove or roll back each. Store only what is
//! [sealed](crate::seal) or under a [secret](crate::secret).

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use crate::error::printable;
use crate::{Error, Result};

/// The most bytes in a file.
pub const MAX_SIZE: usize = 16 << 20;

const DONE: u8 = 0;
const ABSENT: u8 = 1;

/// A folder of the guest. A name in it has 1 to 128 letters, digits, dots, hyphens and underscores,
/// and does not start with a dot.
#[derive(Clone, Copy, Debug)]
pub struct Store(SocketAddr);

impl Default for Store {
    /// The folder of the service that has started this enclave.
    fn default() -> Self {
        Self::at((Ipv4Addr::LOCALHOST, 7341).into())
    }
}

impl Store {
    /// The folder of the service at this address.
    pub fn at(address: SocketAddr) -> Self {
        Self(address)
    }

    /// The contents of a file, or `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.ask(b'R', name, &[])
    }

    /// Replaces a file whole or not at all, and returns when it is on the disk.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        let done = self.ask(b'W', name, contents)?;
        done.map(drop)
            .ok_or_else(|| failure("it has lost the file".into()))
    }

    /// Removes a file, if there is one.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.ask(b'D', name, &[]).map(drop)
    }

    fn ask(&self, action: u8, name: &str, contents: &[u8]) -> Result<Option<Vec<u8>>> {
        if name.len() > u8::MAX.into() || contents.len() > MAX_SIZE {
            let problem = format!("a file has a short name and at most {MAX_SIZE} bytes");
            return Err(Error::Invalid(problem));
        }

        let service = TcpStream::connect(self.0).map_err(|error| {
            failure(format!(
                "{error}; set `store` in [package.metadata.nestedsgx], or run the enclave under \
                 `nestedsgx-quote serve --store DIR`"
            ))
        })?;
        let size = (contents.len() as u32).to_be_bytes();
        let header = [&[action, name.len() as u8][..], &size, name.as_bytes()].concat();
        match exchange(service, &header, contents) {
            Ok((DONE, contents)) => Ok(Some(contents)),
            Ok((ABSENT, _)) => Ok(None),
            Ok((_, reason)) => Err(failure(printable(&reason))),
            Err(error) => Err(failure(error.to_string())),
        }
    }
}

fn failure(problem: String) -> Error {
    Error::Service {
        name: "storage",
        problem,
    }
}

/// Sends a request, and returns the answer's status and body.
fn exchange(mut service: TcpStream, header: &[u8], contents: &[u8]) -> io::Result<(u8, Vec<u8>)> {
    service.write_all(header)?;
    service.write_all(contents)?;
    let mut header = [0; 5];
    service.read_exact(&mut header)?;
    let [status, size @ ..] = header;
    let size = u32::from_be_bytes(size) as usize;
    let mut body = Vec::new();
    if size > MAX_SIZE || body.try_reserve_exact(size).is_err() {
        return Err(io::Error::other(format!("no room for {size} bytes")));
    }
    body.resize(size, 0);
    service.read_exact(&mut body)?;
    Ok((status, body))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// The error of a write, when the guest gives this answer.
    fn error_after(answer: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Store::at(listener.local_addr().unwrap());
        thread::spawn(move || {
            let (mut client, _) = listener.accept()?;
            client.read_exact(&mut [0; 7])?;
            client.write_all(&answer)
        });
        store.write("a", b"").unwrap_err().to_string()
    }

    #[test]
    fn the_guest_can_put_no_line_into_an_error_and_ask_for_no_more_memory_than_a_file() {
        let text = format!("x\nOK forged{}", "x".repeat(0xFFF5));
        let error = error_after([b"\x02\0\x01\0\0", text.as_bytes()].concat());
        assert!(
            error.contains("x OK forged") && error.len() < 400,
            "{error}"
        );
        assert!(error_after(b"\0\xFF\xFF\xFF\xFF".into()).contains("no room"));
        assert!(error_after(b"\x01\0\0\0\0".into()).contains("lost"));
    }
}

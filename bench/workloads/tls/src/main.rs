//! A TLS 1.3 server that answers requests for parts of a document, and, given the server's address,
//! its client. The client is always the native build, on the guest's loopback interface.
//!
//! One connection lasts for the whole run. On it the server starts each region, and the client
//! ends it once it has checked every response, so all of the client's work lies inside.

// The cryptography of the crate nestedsgx-enclave, without its attestation.
mod config;
mod identity;
#[path = "../../../../enclave/src/tls/key.rs"]
mod key;
#[path = "../../../../enclave/src/tls/provider.rs"]
mod provider;

use std::env;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, ensure};
use frame::{ROUNDS, Random, checksum, measure};
use rustls::{ClientConnection, ServerConnection, StreamOwned};

/// A request is an offset into the document, and the response is what lies there.
const DOCUMENT_SIZE: usize = 1 << 20;

/// What a region serves.
struct Load {
    name: &'static str,
    requests: usize,
    response_size: usize,
    /// Whether each request has a connection of its own, with a full handshake.
    reconnects: bool,
}

const LOADS: [Load; 3] = [
    Load {
        name: "tls-handshake",
        requests: 3,
        response_size: 64,
        reconnects: true,
    },
    Load {
        name: "tls-1k",
        requests: 200,
        response_size: 1 << 10,
        reconnects: false,
    },
    Load {
        name: "tls-16k",
        requests: 40,
        response_size: 16 << 10,
        reconnects: false,
    },
];

fn main() -> Result<()> {
    let mut document = vec![0; DOCUMENT_SIZE];
    Random::default().fill(&mut document);
    match env::args().nth(1) {
        None => server(&document),
        Some(address) => client(&address, &document),
    }
}

fn server(document: &[u8]) -> Result<()> {
    let config = config::server(identity::generate()?)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("connect {}", listener.local_addr()?);
    let accept = || -> Result<_> {
        let tls = ServerConnection::new(config.clone())?;
        Ok(StreamOwned::new(tls, listener.accept()?.0))
    };
    let mut lasting = accept()?;
    lasting.read_exact(&mut [0])?;

    frame::measure_empty();
    for load in &LOADS {
        let work = |lasting: &mut StreamOwned<_, _>| -> Result<Vec<&[u8]>> {
            send(lasting, &[0])?;
            let mut responses = Vec::new();
            for _ in 0..load.requests {
                let mut own = load.reconnects.then(accept).transpose()?;
                let stream = own.as_mut().unwrap_or(lasting);
                let mut request = [0; 8];
                stream.read_exact(&mut request)?;
                let response = &document[usize::from_le_bytes(request)..][..load.response_size];
                send(stream, response)?;
                responses.push(response);
            }
            lasting.read_exact(&mut [0])?;
            Ok(responses)
        };
        measure(load.name, &mut lasting, work, |_, responses| {
            checksum(responses.expect("a satisfied client").concat())
        });
    }
    Ok(())
}

fn client(address: &str, document: &[u8]) -> Result<()> {
    let config = config::client()?;
    let connect = || -> Result<_> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let tls = ClientConnection::new(config.clone(), "server.invalid".try_into()?)?;
        Ok(StreamOwned::new(tls, socket))
    };
    let mut lasting = connect()?;
    send(&mut lasting, &[0])?;

    let mut random = Random::default();
    for load in LOADS.iter().flat_map(|load| [load; ROUNDS]) {
        let mut response = vec![0; load.response_size];
        lasting.read_exact(&mut [0])?;
        for _ in 0..load.requests {
            let mut own = load.reconnects.then(connect).transpose()?;
            let stream = own.as_mut().unwrap_or(&mut lasting);
            let offset = random.below(DOCUMENT_SIZE - load.response_size);
            send(stream, &offset.to_le_bytes())?;
            stream.read_exact(&mut response)?;
            ensure!(document[offset..].starts_with(&response), "wrong response");
        }
        send(&mut lasting, &[0])?;
    }
    Ok(())
}

fn send(stream: &mut impl Write, message: &[u8]) -> Result<()> {
    stream.write_all(message)?;
    Ok(stream.flush()?)
}

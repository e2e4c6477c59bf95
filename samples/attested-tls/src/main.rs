//! A TLS server in an enclave, which proves to each client what it is: by its certificate, and by a
//! quote for that very session. `docs/guides/attested-tls.md` shows how to run it and `client/`.

use std::env;
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, bail};
use nestedsgx_enclave::tls::{Incoming, Server};
use sha2::{Digest, Sha256};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8443";

fn main() -> Result<()> {
    let server = Server::new("localhost")?;
    let address = env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
    println!("listening on {}", listener.local_addr()?);

    for client in listener.incoming() {
        match serve(&server, client?) {
            Ok(()) => println!("received a secret"),
            Err(error) => println!("lost a client: {error:#}"),
        }
    }
    Ok(())
}

fn serve(server: &Server, socket: TcpStream) -> Result<()> {
    let Incoming::Client(mut client) = server.accept(socket)? else {
        bail!("this sample is not provisioned");
    };
    client.prove()?;
    let secret = client.receive()?;
    let receipt = format!("its SHA-256 is {}", hex::encode(Sha256::digest(&*secret)));
    client.send(receipt.as_bytes())?;
    Ok(client.close()?)
}

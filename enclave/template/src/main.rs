//! A key-value store in an enclave. Clients reach it over attested TLS, and its data is encrypted
//! under a secret that its owner provisions.

mod protocol;
mod vault;

use std::net::{TcpListener, TcpStream};
use std::{env, thread};

use anyhow::Result;
use nestedsgx_enclave::store::Store;
use nestedsgx_enclave::tls::{Incoming, Server};

use crate::vault::Vault;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8443";
/// How many clients are served at once. `threads` in Cargo.toml must be one more.
const WORKERS: usize = 8;

fn main() -> Result<()> {
    let vault = Vault::open(Store::default())?;
    let server = Server::new("localhost")?;
    let address = env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
    let state = match vault.has_secret() {
        true => "with the secret that it had sealed",
        false => "and waiting for its secret",
    };
    println!("listening on {}, {state}", listener.local_addr()?);

    let work = || {
        for socket in listener.incoming().flatten() {
            // The guest reads this output, so it must never hold a client's data.
            if let Err(error) = serve(&server, &vault, socket) {
                eprintln!("a connection has failed: {error:#}");
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(work);
        }
    });
    Ok(())
}

fn serve(server: &Server, vault: &Vault<Store>, socket: TcpStream) -> Result<()> {
    match server.accept(socket)? {
        Incoming::Secret(offer) => Ok(offer.receive(|secret| vault.provision(secret))?),
        Incoming::Client(connection) => protocol::serve(connection, vault),
    }
}

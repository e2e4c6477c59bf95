//! A TCP server in an enclave. It answers each line with the same line in capitals.
//!
//! ```sh
//! build/bin/nestedsgx run --forward 7878 -- build/bin/ftxsgx-runner build/samples/tcp-echo.sgxs
//! ```
//!
//! The runner outside the enclave does the socket calls, so it sees the traffic. A server with
//! secrets would speak TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{env, thread};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
/// An enclave's threads and heap are fixed when it is built, so both are bounded here.
const WORKERS: usize = 4;
const MAX_LINE: u64 = 4096;

fn main() -> io::Result<()> {
    let address = env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
    println!("listening on {}", listener.local_addr()?);

    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                for client in listener.incoming() {
                    if let Err(error) = client.and_then(|client| serve(&client)) {
                        eprintln!("lost a client: {error}");
                    }
                }
            });
        }
    });
    Ok(())
}

fn serve(mut client: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let mut line = Vec::new();
    while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        client.write_all(&line.to_ascii_uppercase())?;
        line.clear();
    }
    Ok(())
}

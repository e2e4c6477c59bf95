//! `nestedsgx-aesm`: the quoting part of Intel's AESM service, with the monitor in place of the
//! quoting enclave. Nobody needs to trust it: at worst it spoils a quote.

#![forbid(unsafe_code)]

mod quoting;
mod server;
mod wire;

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;

const USAGE: &str = "usage: nestedsgx-aesm [SOCKET]
Serves quotes at the new Unix socket SOCKET, or at the listening one that is its standard input.
Clients look for /var/run/aesmd/aesm.socket.";

fn main() -> ExitCode {
    match listen() {
        Ok(listener) => server::serve(&listener),
        Err(message) => complain(message),
    }
    ExitCode::FAILURE
}

fn listen() -> Result<UnixListener, String> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => inherited().ok_or_else(|| USAGE.into()),
        [path] if !path.as_encoded_bytes().starts_with(b"-") => {
            UnixListener::bind(path).map_err(|error| format!("cannot listen at {path:?}: {error}"))
        }
        _ => Err(USAGE.into()),
    }
}

/// The standard input, if it is a Unix socket with no peer.
fn inherited() -> Option<UnixListener> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let is_listener = socket.local_addr().is_ok() && socket.peer_addr().is_err();
    is_listener.then(|| OwnedFd::from(socket).into())
}

/// Unlike `eprintln!`, this survives a closed standard error.
fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("nestedsgx-aesm: {message}\n").as_bytes());
}

//! Connections. Each has a thread, and none can keep another user's out.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nestedsgx_seats::{Seat, Seats};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::wire::{self, Request, Response};
use crate::{complain, quoting};

/// Answers the clients that connect.
pub fn serve(listener: &UnixListener) -> ! {
    let seats = Seats::default();
    loop {
        if let Err(error) = (listener.accept()).and_then(|(client, _)| admit(&seats, client)) {
            complain(format_args!("cannot take a client: {error}"));
            // Descriptors or memory have run out, and need time to come back.
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn admit(seats: &Seats, client: UnixStream) -> io::Result<()> {
    let user = getsockopt(&client, PeerCredentials)?.uid();
    let client = Arc::new(client);
    let same = client.clone();
    let hang_up = move || drop(same.shutdown(Shutdown::Both));
    // A client that breaks the protocol only loses its connection.
    seats.serve(user, hang_up, move |seat| drop(converse(seat, &client)))
}

fn converse(seat: &Seat, client: &UnixStream) -> io::Result<()> {
    let request: Request = wire::receive(client)?;
    seat.await_turn()?;
    let answer = Some(quoting::answer(request.question));
    wire::send(client, &Response { answer })
}

//! Connections. Each has a thread, and none can keep another out.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use prost::Message;

use crate::wire::{Request, Response};
use crate::{complain, quoting};

/// A request for a quote has less than 2 KiB.
const MAX_REQUEST_SIZE: usize = 64 << 10;
const MAX_CLIENTS: usize = 64;

#[derive(Default)]
struct Clients {
    list: Mutex<List>,
    changed: Condvar,
}

#[derive(Default)]
struct List {
    count: usize,
    /// Those that have yet to send a whole request, oldest first. The others soon leave, since
    /// an answer fits into the socket's buffer whether or not the client reads.
    sending: VecDeque<Arc<UnixStream>>,
}

/// A client's place among [`MAX_CLIENTS`].
struct Seat {
    clients: Arc<Clients>,
    stream: Arc<UnixStream>,
}

pub fn serve(listener: &UnixListener) -> ! {
    let clients = Arc::new(Clients::default());
    loop {
        let started = listener.accept().and_then(|(stream, _)| {
            let seat = Seat::take(&clients, stream);
            // A client that breaks the protocol only loses its connection.
            thread::Builder::new().spawn(move || seat.converse())
        });
        if let Err(error) = started {
            complain(format_args!("cannot take a client: {error}"));
            // Descriptors or memory have run out, and need time to come back.
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Clients {
    fn lock(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seat {
    /// If all seats are taken, the client that has stalled longest loses its own.
    fn take(clients: &Arc<Clients>, stream: UnixStream) -> Self {
        let mut list = clients.lock();
        if list.count == MAX_CLIENTS
            && let Some(oldest) = list.sending.pop_front()
        {
            // What it has sent already can still be read, and answered.
            let _ = oldest.shutdown(Shutdown::Read);
        }
        let mut list = (clients.changed)
            .wait_while(list, |list| list.count == MAX_CLIENTS)
            .unwrap_or_else(PoisonError::into_inner);
        let stream = Arc::new(stream);
        list.count += 1;
        list.sending.push_back(stream.clone());
        Self {
            clients: clients.clone(),
            stream,
        }
    }

    fn converse(&self) -> io::Result<()> {
        let request = read_request(&self.stream)?;
        self.stop_sending(&mut self.clients.lock());
        let answer = Some(quoting::answer(request.question));
        let response = Response { answer }.encode_to_vec();
        let length = (response.len() as u32).to_le_bytes();
        (&*self.stream).write_all(&[&length[..], &response].concat())
    }

    fn stop_sending(&self, list: &mut List) {
        list.sending
            .retain(|stream| !Arc::ptr_eq(stream, &self.stream));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut list = self.clients.lock();
        self.stop_sending(&mut list);
        list.count -= 1;
        self.clients.changed.notify_one();
    }
}

fn read_request(mut stream: &UnixStream) -> io::Result<Request> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_REQUEST_SIZE {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut request = vec![0; length];
    stream.read_exact(&mut request)?;
    Ok(Request::decode(&request[..])?)
}

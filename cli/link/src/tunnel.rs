//! TCP connections carried by a pair of streams.

use std::net::{Shutdown, TcpStream};
use std::thread;

use serde::Serialize;

use crate::{Link, Receiver, Sender, StreamId};

/// One end of a connection. The other end sees it close if it is dropped.
pub struct Tunnel {
    sender: Sender,
    receiver: Receiver,
}

impl Tunnel {
    /// Opens the stream `id` in both directions.
    pub fn open<M: Serialize>(link: &Link<M>, id: StreamId) -> Self {
        Self {
            sender: link.sender(id),
            receiver: link.receiver(id),
        }
    }

    /// Joins the tunnel to `socket` until both directions have ended, and calls `delivered` when
    /// the one towards the socket has. An error ends a direction as the end of its data does.
    pub fn serve(self, socket: &TcpStream, delivered: impl FnOnce()) {
        // The program at the far end has already chosen when to send.
        let _ = socket.set_nodelay(true);
        thread::scope(|scope| {
            scope.spawn(|| self.sender.copy_from(socket));
            let _ = self.receiver.copy_to(socket);
            let _ = socket.shutdown(Shutdown::Write);
            delivered();
        });
    }
}

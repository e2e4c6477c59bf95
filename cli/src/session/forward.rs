//! The host's end of forwarded ports.

use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_link::{FIRST_CONNECTION, Link, ToGuest, Tunnel};

/// A TCP port of the host's loopback interface, and the guest's port that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    /// The host's port.
    pub host: u16,
    /// The guest's.
    pub guest: u16,
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |text: &str| match text.parse::<NonZeroU16>() {
            Ok(port) => Ok(port.get()),
            Err(_) => Err("expected a port or two, from 1 to 65535, such as 8080 or 8443:443"),
        };
        let (host, guest) = text.split_once(':').unwrap_or((text, text));
        Ok(Self {
            host: port(host)?,
            guest: port(guest)?,
        })
    }
}

impl Forward {
    /// Takes the host's port. Clients that come before the program starts wait for it.
    pub fn listen(&self) -> Result<Listener> {
        let Self { host, guest } = *self;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, host)).with_context(|| {
            format!(
                "cannot listen on 127.0.0.1:{host} (choose another port: --forward PORT:{guest})"
            )
        })?;
        Ok(Listener { socket, guest })
    }
}

/// A forwarded port that is open on the host.
pub struct Listener {
    socket: TcpListener,
    guest: u16,
}

/// The forwarded connections.
#[derive(Default)]
pub(super) struct Connections {
    next_stream: Arc<AtomicU64>,
    /// Each connection holds a clone until the guest has no more for its client.
    replying: Arc<()>,
}

impl Connections {
    /// Passes the clients of `listener` to the guest, in the background.
    pub fn serve(&self, listener: Listener, link: Link<ToGuest>) {
        let (next_stream, replying) = (self.next_stream.clone(), Arc::downgrade(&self.replying));
        thread::spawn(move || {
            for client in listener.socket.incoming() {
                let Ok(client) = client else {
                    // Out of file descriptors, perhaps, until a connection closes.
                    thread::sleep(Duration::from_millis(100));
                    continue;
                };
                let stream = FIRST_CONNECTION + next_stream.fetch_add(1, Ordering::Relaxed);
                let (tunnel, replying) = (Tunnel::open(&link, stream), replying.upgrade());
                link.send(ToGuest::Connect {
                    stream,
                    port: listener.guest,
                });
                thread::spawn(move || tunnel.serve(&client, || drop(replying)));
            }
        });
    }

    /// Whether any client may still get something from the guest.
    pub fn are_replying(&self) -> bool {
        Arc::strong_count(&self.replying) > 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_port_defaults_to_the_guests() {
        assert_eq!(
            "80".parse(),
            Ok(Forward {
                host: 80,
                guest: 80
            })
        );
        assert_eq!(
            "8080:80".parse(),
            Ok(Forward {
                host: 8080,
                guest: 80
            })
        );
    }

    #[test]
    fn only_ports_are_accepted() {
        for text in [
            "",
            "0",
            "65536",
            ":80",
            "80:",
            "0:80",
            "localhost:80",
            "1:2:3",
            "80,x",
        ] {
            assert!(text.parse::<Forward>().is_err(), "{text}");
        }
    }
}

//! The host's end of forwarded ports.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{fmt, io, thread};

use anyhow::{Result, anyhow};
use nestedsgx_link::{FIRST_CONNECTION, Link, MAX_TUNNELS, StreamId, Tunnel};
use rustix::io::Errno;
use rustix::net::sockopt::set_socket_linger;
use serde::Serialize;

use crate::report::report;

/// How many clients may wait to be accepted, if `net.core.somaxconn` allows as many.
const BACKLOG: i32 = MAX_TUNNELS as i32;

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
        Binding::from(*self).listen()
    }
}

/// A forwarded port, with the address of the host on which it listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The host's address.
    pub address: IpAddr,
    /// The host's port and the guest's.
    pub ports: Forward,
}

impl From<Forward> for Binding {
    fn from(ports: Forward) -> Self {
        let address = Ipv4Addr::LOCALHOST.into();
        Self { address, ports }
    }
}

impl FromStr for Binding {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected a port or two, from 1 to 65535, after a numeric address or \
            none, such as 8080, 8443:443 or 0.0.0.0:8443:443";
        if let Ok(ports) = text.parse::<Forward>() {
            return Ok(ports.into());
        }
        let (host, guest) = text.rsplit_once(':').ok_or(FORM)?;
        let host: SocketAddr = host.parse().or(Err(FORM))?;
        Ok(Self {
            address: host.ip(),
            ports: format!("{}:{guest}", host.port()).parse().or(Err(FORM))?,
        })
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Forward { host, guest } = self.ports;
        match *self == self.ports.into() {
            true => write!(f, "{host}:{guest}"),
            false => write!(f, "{}:{guest}", SocketAddr::new(self.address, host)),
        }
    }
}

impl Binding {
    /// Like [`Forward::listen`], on this address.
    pub fn listen(&self) -> Result<Listener> {
        let (host, guest) = (
            SocketAddr::new(self.address, self.ports.host),
            self.ports.guest,
        );
        let socket = TcpListener::bind(host).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::AddrNotAvailable => "this machine has no such address".into(),
                _ => format!("choose another port: --forward PORT:{guest}"),
            };
            anyhow!(error).context(format!("cannot listen on {host} ({advice})"))
        })?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(Listener { socket, guest })
    }
}

/// A forwarded port that is open on the host.
pub struct Listener {
    socket: TcpListener,
    guest: u16,
}

/// The forwarded connections. Its clones are the same.
#[derive(Clone, Default)]
pub(crate) struct Connections {
    next_stream: Arc<AtomicU64>,
    /// The number of connections, and of those whose client may still get something.
    open: Arc<AtomicUsize>,
    replying: Arc<AtomicUsize>,
}

impl Connections {
    /// Opens a tunnel with a number that no other has had.
    pub fn open_tunnel<M: Serialize>(&self, link: &Link<M>) -> (StreamId, Tunnel) {
        let stream = FIRST_CONNECTION + self.next_stream.fetch_add(1, Relaxed);
        (stream, Tunnel::open(link, stream))
    }

    /// Passes the clients of `listener` to the guest, in the background. `connect` makes the
    /// message that names a tunnel and its port.
    pub fn serve<M: Serialize + 'static>(
        &self,
        listener: Listener,
        link: Link<M>,
        connect: fn(StreamId, u16) -> M,
    ) {
        let connections = self.clone();
        thread::spawn(move || {
            for client in listener.socket.incoming() {
                match client {
                    Ok(client) if connections.open.load(Relaxed) >= MAX_TUNNELS => refuse(client),
                    Ok(client) => {
                        let (stream, tunnel) = connections.open_tunnel(&link);
                        link.send(connect(stream, listener.guest));
                        let Self { open, replying, .. } = &connections;
                        tunnel.join(client, count_in(replying), count_in(open));
                    }
                    Err(error) => wait_for_room(&error),
                }
            }
        });
    }

    /// Whether any client may still get something from the guest.
    pub fn are_replying(&self) -> bool {
        self.replying.load(Relaxed) > 0
    }
}

/// Adds one to `counter`, until the result is called.
fn count_in(counter: &Arc<AtomicUsize>) -> impl FnOnce() + Send + 'static {
    let counter = counter.clone();
    counter.fetch_add(1, Relaxed);
    move || _ = counter.fetch_sub(1, Relaxed)
}

fn refuse(client: TcpStream) {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| {
        report(format_args!(
            "--forward carries at most {MAX_TUNNELS} connections at once, and resets any more"
        ));
    });
    let _ = set_socket_linger(client, Some(Duration::ZERO));
}

/// The client stays in the backlog until a connection has closed.
fn wait_for_room(error: &io::Error) {
    static TOLD: Once = Once::new();
    if Errno::from_io_error(error) == Some(Errno::MFILE) {
        TOLD.call_once(|| {
            report("--forward is out of file descriptors, so clients wait; raise `ulimit -Hn`");
        });
    }
    thread::sleep(Duration::from_millis(100));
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
    fn an_address_comes_before_both_ports() {
        for (text, address) in [
            ("8:9", "127.0.0.1"),
            ("0.0.0.0:8:9", "0.0.0.0"),
            ("[::1]:8:9", "::1"),
        ] {
            let binding: Binding = text.parse().unwrap();
            assert_eq!(binding.address.to_string(), address);
            assert_eq!(binding.ports, Forward { host: 8, guest: 9 });
            assert_eq!(binding.to_string(), text);
        }
        for text in [
            "0.0.0.0:8",
            "0.0.0.0:0:9",
            "localhost:8:9",
            "::1:8:9",
            "1:2:3",
            "0.0.0.0:8:9,x",
        ] {
            assert!(text.parse::<Binding>().is_err(), "{text}");
        }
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

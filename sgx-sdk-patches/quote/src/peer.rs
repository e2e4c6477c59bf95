//! Who a client is.

use std::net::{SocketAddr, TcpStream};
use std::{fs, io};

/// The user whose socket is at the far end of a connection on the loopback interface.
pub fn owner_of_peer(client: &TcpStream) -> io::Result<Option<u32>> {
    let ends = [client.peer_addr()?, client.local_addr()?];
    Ok(owner_in(&fs::read_to_string("/proc/net/tcp")?, ends))
}

/// Finds an established socket by its own and its peer's address. The columns are those of Linux's
/// `Documentation/networking/proc_net_tcp.rst`. A closed socket shows as root's, so it does not count.
fn owner_in(table: &str, ends: [SocketAddr; 2]) -> Option<u32> {
    const ESTABLISHED: &str = "01";
    let [own, peer] = ends.map(|end| match end {
        SocketAddr::V4(end) => {
            let address = u32::from_ne_bytes(end.ip().octets());
            format!("{address:08X}:{:04X}", end.port())
        }
        SocketAddr::V6(_) => String::new(),
    });
    table.lines().find_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let is_it = columns.get(1..4)? == [own.as_str(), &peer, ESTABLISHED];
        columns.get(7).filter(|_| is_it)?.parse().ok()
    })
}

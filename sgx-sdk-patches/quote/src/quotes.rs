//! The quoting service, for enclaves that have sockets but no devices.
//!
//! On each connection it sends the monitor's TARGETINFO, reads a report, sends the quote and
//! closes. A refusal sends nothing in place of the quote. Nobody needs to trust the service.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nestedsgx_client::{Device, Report};
use nestedsgx_seats::{Seat, Seats};

use crate::peer::owner_of_peer;
use crate::{complain, explain};

/// A client that is silent for this long is taken to be gone.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Clients that have closed their end have no owner any more, and share this one.
const UNKNOWN_USER: u32 = u32::MAX;

/// Serves for ever.
pub fn serve(device: Device, listener: &TcpListener) -> ! {
    let (device, seats) = (Arc::new(device), Seats::default());
    loop {
        let admit = |(client, _)| admit(&seats, device.clone(), client);
        if let Err(error) = listener.accept().and_then(admit) {
            complain(&anyhow!("cannot take a client: {error}"));
            // Descriptors or memory have run out, and need time to come back.
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn admit(seats: &Seats, device: Arc<Device>, client: TcpStream) -> io::Result<()> {
    let user = owner_of_peer(&client).ok().flatten();
    let client = Arc::new(client);
    let same = client.clone();
    let hang_up = move || drop(same.shutdown(Shutdown::Both));
    // The connection stays open until the reason is out: the client may end everything.
    seats.serve(user.unwrap_or(UNKNOWN_USER), hang_up, move |seat| {
        converse(seat, &device, &client).unwrap_or_else(|error| complain(&error));
    })
}

fn converse(seat: &Seat, device: &Device, mut client: &TcpStream) -> Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    client.write_all(&device.target_info()?)?;
    let mut report: Report = [0; _];
    (client.read_exact(&mut report)).context("a client sent no whole report")?;
    seat.await_turn().context("a client was dropped")?;
    Ok(client.write_all(&device.quote(&report).map_err(explain)?)?)
}

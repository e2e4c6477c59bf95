//! Gets a forwarded port back from a VM that `cargo-runner` has left idle: that of another project,
//! an earlier chip or an earlier build.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use nestedsgx_link::kept::PROTOCOL;

use super::admission::{self, Answer, Request};
use super::{Found, Registry, STOP_TIME, State};
use crate::deadline::during;

/// Starts the name of each VM of `cargo-runner`.
pub const RUNNERS_PREFIX: &str = "cargo-";
/// A keeper hears of a program's end a little later than the command that has run it.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(100);

/// Stops the runner's VM that holds this port of the host, if there is one and no program runs in it.
pub fn reclaim(port: u16) -> Result<()> {
    let names = Registry::lock()?.names()?;
    for name in (names.iter()).filter(|name| name.as_str().starts_with(RUNNERS_PREFIX)) {
        let found = Registry::lock()?.find(name)?;
        let Found::Live(vm) = found else { continue };
        let record = vm.record();
        let holds_it = record.forwards.iter().any(|&(host, _)| host == port);
        // A VM that is starting may be the caller's own.
        if !holds_it
            || record.own_guest
            || record.protocol != PROTOCOL
            || record.state == State::Starting
        {
            continue;
        }
        during(
            "stopping an idle VM that holds the port",
            || -> Result<()> {
                for _ in 0..ATTEMPTS {
                    let socket = vm.connect()?;
                    admission::send(&socket, &Request::StopIfIdle)?;
                    if let Answer::Stopping = admission::receive(&socket)? {
                        vm.await_ending(STOP_TIME);
                        break;
                    }
                    thread::sleep(PAUSE);
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

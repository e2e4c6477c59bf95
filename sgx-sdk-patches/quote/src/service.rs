//! The quoting service, for enclaves that have sockets but no devices.
//!
//! On each connection it sends the monitor's TARGETINFO, reads a report, sends the quote and
//! closes. A refusal sends nothing in place of the quote. Nobody needs to trust the service.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_client::{Device, Report};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::store::Store;
use crate::{complain, explain};

/// With these two, a client that stalls holds up nobody for long.
const WORKERS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Serve quotes, and optionally files, on the guest's loopback interface, while a program runs or for ever
#[derive(clap::Args)]
pub struct Args {
    /// The port of 127.0.0.1
    #[arg(long, default_value_t = 7340)]
    port: u16,
    /// Also keep files for the enclave, in this folder. Only this user's programs can reach them
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// The port for those files
    #[arg(long, value_name = "PORT", default_value_t = 7341, requires = "store")]
    store_port: u16,
    /// Take any free ports, so that several programs can each have their own services
    #[arg(long, requires = "command", conflicts_with_all = ["port", "store_port"])]
    free_ports: bool,
    /// The program and its arguments. Its exit status becomes this command's
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(device: Device, args: &Args) -> Result<ExitCode> {
    // By these variables, the library for Fortanix's runner leads an enclave to the ports.
    let mut ports = Vec::new();
    let mut listen = |variable, port| -> Result<_> {
        let port = if args.free_ports { 0 } else { port };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot listen on port {port}; if another service has it, give --free-ports")
        })?;
        ports.push((variable, listener.local_addr()?.port().to_string()));
        Ok(listener)
    };
    let listener = listen("NESTEDSGX_QUOTE_PORT", args.port)?;
    if let Some(folder) = &args.store {
        let store = Store::open(folder)?;
        let listener = listen("NESTEDSGX_STORE_PORT", args.store_port)?;
        thread::spawn(move || store.serve(&listener));
    }
    let shared = Arc::new((device, listener));
    for _ in 0..WORKERS {
        let shared = shared.clone();
        thread::spawn(move || work(&shared.0, &shared.1));
    }

    let Some((program, arguments)) = args.command.split_first() else {
        loop {
            thread::park();
        }
    };
    let status = run(Command::new(program).args(arguments).envs(ports))
        .with_context(|| format!("cannot run {program:?}"))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}

/// Leaves it to the program when to end. SIGTERM is passed on. SIGINT is not, as a terminal sends it
/// to the program too.
fn run(command: &mut Command) -> Result<ExitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGTERM])?;
    let mut program = command.spawn()?;
    // Only now, so that the program inherits it if SIGINT was ignored.
    signals.add_signal(SIGINT)?;
    loop {
        if let Some(status) = program.try_wait()? {
            return Ok(status);
        }
        if signals.wait().any(|signal| signal == SIGTERM) {
            kill_process(Pid::from_child(&program), Signal::TERM)?;
        }
    }
}

fn work(device: &Device, listener: &TcpListener) {
    for client in listener.incoming() {
        // The connection stays open until the reason is out: the client may end everything.
        match &client {
            Ok(client) => serve(device, client).unwrap_or_else(|error| complain(&error)),
            Err(error) => complain(&anyhow::anyhow!("cannot accept a client: {error}")),
        }
    }
}

fn serve(device: &Device, mut client: &TcpStream) -> Result<()> {
    client.set_read_timeout(Some(TIMEOUT))?;
    client.set_write_timeout(Some(TIMEOUT))?;
    client.write_all(&device.target_info()?)?;
    let mut report: Report = [0; _];
    client
        .read_exact(&mut report)
        .context("a client sent no whole report")?;
    Ok(client.write_all(&device.quote(&report).map_err(explain)?)?)
}

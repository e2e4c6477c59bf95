//! The quoting service, for enclaves that have sockets but no devices.
//!
//! On each connection it sends the monitor's TARGETINFO, reads a report, sends the quote and
//! closes. A refusal sends nothing in place of the quote. Nobody needs to trust the service.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_client::{Device, Report};

use crate::{complain, explain};

/// With these two, a client that stalls holds up nobody for long.
const WORKERS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Serve quotes on the guest's loopback interface, while a program runs or for ever
#[derive(clap::Args)]
pub struct Args {
    /// The port of 127.0.0.1
    #[arg(long, default_value_t = 7340)]
    port: u16,
    /// The program and its arguments. Its exit status becomes this command's
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(device: Device, args: &Args) -> Result<ExitCode> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .with_context(|| format!("cannot listen on port {}", args.port))?;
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
    let status = Command::new(program)
        .args(arguments)
        .status()
        .with_context(|| format!("cannot run {program:?}"))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.map_or(ExitCode::FAILURE, |code| (code as u8).into()))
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

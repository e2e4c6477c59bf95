//! `nestedsgx-quote serve`: the ports of its services, and the program beside them.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::thread;

use anyhow::{Context, Result};
use nestedsgx_client::Device;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::quotes;
use crate::store::Store;

const USUAL_PORT: u16 = 7340;
/// Exists while `nestedsgx-quote.socket` has the usual port, and so serves the whole guest.
const SYSTEM_SERVICE: &str = "/run/nestedsgx-quote.listening";

/// Serve quotes, and optionally files, on the guest's loopback interface, while a program runs or for ever
#[derive(clap::Args)]
pub struct Args {
    /// The port of 127.0.0.1
    #[arg(long, default_value_t = USUAL_PORT)]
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
    /// Serve quotes on the listening socket that is the standard input, as from systemd
    #[arg(long, conflicts_with_all = ["port", "free_ports", "command"])]
    stdin: bool,
    /// The program and its arguments. Its exit status becomes this command's
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(device: Device, args: &Args) -> Result<ExitCode> {
    let listen = |port| {
        let port = if args.free_ports { 0 } else { port };
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot listen on port {port}; if another service has it, give --free-ports")
        })
    };
    let listener = match args.stdin {
        true => Some(inherited().context("the standard input is no TCP socket")?),
        false => match listen(args.port) {
            Err(_) if args.port == USUAL_PORT && Path::new(SYSTEM_SERVICE).exists() => None,
            result => Some(result?),
        },
    };
    // By these variables, the library for Fortanix's runner leads an enclave to the ports.
    let port_of = |listener: &TcpListener| listener.local_addr().map(|address| address.port());
    let quote_port = listener.as_ref().map_or(Ok(USUAL_PORT), port_of)?;
    let mut ports = vec![("NESTEDSGX_QUOTE_PORT", quote_port.to_string())];
    if let Some(folder) = &args.store {
        let (store, listener) = (Store::open(folder)?, listen(args.store_port)?);
        ports.push(("NESTEDSGX_STORE_PORT", port_of(&listener)?.to_string()));
        thread::spawn(move || store.serve(&listener));
    }
    if let Some(listener) = listener {
        thread::spawn(move || quotes::serve(device, &listener));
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

fn inherited() -> io::Result<TcpListener> {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr().map(|_| listener)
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

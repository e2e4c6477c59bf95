//! The first process of the guest. It gives one program the host's files and standard streams,
//! reports how the program ended, and powers off.

mod aesm;
mod files;
mod modules;
mod network;
mod notices;
mod program;
mod stdio;

use std::fs::{self, File};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use nestedsgx_link::{
    Exit, INIT_FATAL, INIT_PREFIX, Inbox, Link, Program, System, ToGuest, ToHost, Tunnel,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::system::{RebootCommand, reboot, sethostname};
use rustix::time::{ClockId, Timespec, clock_settime};

use crate::program::Process;

fn main() {
    // Anywhere else, what follows would mount over the machine's files and power it off.
    assert_eq!(
        std::process::id(),
        1,
        "this program runs only as the init of a guest"
    );
    if let Err(error) = serve() {
        eprintln!("{INIT_FATAL}{error:#}");
    }
    reboot(RebootCommand::PowerOff).expect("init may power off");
}

/// Leaves a line in the boot log, which `run` shows if the boot gets stuck.
fn announce(step: &str) {
    eprintln!("{INIT_PREFIX}{step}");
}

/// Returns when the host asks for the power to go off.
fn serve() -> Result<()> {
    announce("loading modules");
    files::mount_dev()?;
    modules::load_group("base")?;
    let port = open_port()?;
    let (link, mut inbox) = nestedsgx_link::connect(port.try_clone()?, port);

    link.send(ToHost::Ready);
    let ToGuest::Start {
        system,
        program,
        now,
    } = inbox.receive()?
    else {
        bail!("the host did not say what to run");
    };
    let started = prepare(&system, &program, now).and_then(|()| Process::start(&program, &link));
    let process = match started {
        Ok(process) => Arc::new(process),
        Err(error) => {
            link.send(ToHost::Failed(format!("{error:#}")));
            while !matches!(inbox.receive()?, ToGuest::PowerOff) {}
            return Ok(());
        }
    };

    thread::spawn({
        let (link, process) = (link.clone(), process.clone());
        move || {
            link.send(match finish(&process) {
                Ok(exit) => ToHost::Exited(exit),
                Err(error) => ToHost::Failed(format!("{error:#}")),
            });
        }
    });
    obey(&mut inbox, &link, &process)
}

/// Opens the guest's only virtio-serial port, which the kernel connects in the background.
fn open_port() -> Result<File> {
    let try_open = || {
        let mut nodes = fs::read_dir("/dev").ok()?.flatten();
        let node = nodes.find(|node| node.file_name().as_encoded_bytes().starts_with(b"vport"))?;
        let port = File::options()
            .read(true)
            .write(true)
            .open(node.path())
            .ok()?;
        // Until the host's side is connected, a read would report the end of the file.
        let mut state = [PollFd::new(&port, PollFlags::OUT)];
        poll(&mut state, None).ok()?;
        state[0].revents().contains(PollFlags::OUT).then_some(port)
    };
    let deadline = Instant::now() + Duration::from_secs(60);
    while Instant::now() < deadline {
        if let Some(port) = try_open() {
            return Ok(port);
        }
        thread::sleep(Duration::from_millis(10));
    }
    bail!("no virtio-serial port leads to the host")
}

fn prepare(system: &System, program: &Program, now: SystemTime) -> Result<()> {
    // The emulated real-time clock gives whole seconds, which upsets tools such as make.
    let now = Timespec::try_from(now.duration_since(SystemTime::UNIX_EPOCH)?)?;
    clock_settime(ClockId::Realtime, now).context("cannot set the clock")?;
    sethostname(system.hostname.as_encoded_bytes()).context("cannot set the host name")?;

    if system.network {
        modules::load_group("network")?;
    }
    if system.sev_guest {
        modules::load_sev_guest()?;
    }
    announce("mounting the host's files");
    files::enter_host_root(system)?;
    if system.sev_guest {
        files::mount_configfs(&program.user)?;
    }
    network::start_loopback()?;
    if system.network {
        network::start_card()?;
    }
    if let Some(sgx) = &system.sgx {
        announce("loading the driver");
        modules::load_driver(&sgx.driver)?;
        if !aesm::is_hidden_by(&system.writable) {
            aesm::start(&sgx.aesm, program)?;
        }
    }
    Ok(())
}

fn obey(inbox: &mut Inbox<ToGuest>, link: &Link<ToHost>, process: &Process) -> Result<()> {
    loop {
        match inbox.receive()? {
            ToGuest::Signal(signal) => {
                process.signal(signal);
                link.send(ToHost::Signalled);
            }
            ToGuest::Connect { stream, port } => network::forward(Tunnel::open(link, stream), port),
            ToGuest::PowerOff => return Ok(()),
            ToGuest::Start { .. } => bail!("the host asked for a second program"),
        }
    }
}

/// Waits for the program, and then for its files to reach the host.
fn finish(process: &Process) -> Result<Exit> {
    let status = process.wait()?;
    rustix::fs::sync();

    let counters = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let kills = counters
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill "));
    Ok(Exit {
        status,
        out_of_memory: kills.is_some_and(|count| count != "0"),
        notices: match status {
            0 => Vec::new(),
            _ => notices::latest(),
        },
    })
}

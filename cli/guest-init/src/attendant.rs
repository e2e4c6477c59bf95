//! The guest's side of the conversation about one program.

use std::fs::{self, File};
use std::thread;
use std::time::SystemTime;

use anyhow::{Result, bail};
use nestedsgx_link::{
    Exit, Inbox, Link, Program, Signal, System, TERMINAL, ToGuest, ToHost, Tunnel,
};

use crate::forward::Forwarder;
use crate::program::Process;
use crate::{host_files, notices};

/// Runs the program that the host names over `channel`, after `prepare` has made a place for it.
/// When this returns, the program and all that it has started are gone.
pub fn attend(
    channel: File,
    prepare: impl FnOnce(&System, &Program, SystemTime) -> Result<()>,
) -> Result<()> {
    let (link, mut inbox) = nestedsgx_link::connect(channel.try_clone()?, channel);
    let news = link.receiver(TERMINAL);
    link.send(ToHost::Ready);
    let ToGuest::Start {
        system,
        program,
        now,
    } = inbox.receive()?
    else {
        bail!("the host did not say what to run");
    };
    let started = prepare(&system, &program, now)
        .and_then(|()| Ok((Before::now(), Process::start(&program, &link, news)?)));
    let (before, process) = match started {
        Ok(started) => started,
        Err(error) => {
            link.send(ToHost::Failed(format!("{error:#}")));
            while !matches!(inbox.receive()?, ToGuest::PowerOff) {}
            return Ok(());
        }
    };

    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            link.send(match finish(&process, before) {
                Ok(exit) => ToHost::Exited(exit),
                Err(error) => ToHost::Failed(format!("{error:#}")),
            });
        });
        // An `exec` that has all it wants may go before its last message is out.
        match obey(&mut inbox, &link, &process) {
            Err(_) if waiter.is_finished() => Ok(()),
            result => result.inspect_err(|_| process.signal(Signal::Kill)),
        }
    })
}

fn obey(inbox: &mut Inbox<ToGuest>, link: &Link<ToHost>, process: &Process) -> Result<()> {
    let mut forwarder = Forwarder::default();
    loop {
        match inbox.receive()? {
            ToGuest::Signal(signal) => {
                process.signal(signal);
                link.send(ToHost::Signalled);
            }
            ToGuest::Connect { stream, port } => {
                forwarder.forward(Tunnel::open(link, stream), port);
            }
            ToGuest::PowerOff => return Ok(()),
            ToGuest::Start { .. } => bail!("the host asked for a second program"),
        }
    }
}

/// What the kernel had recorded before the program started.
struct Before {
    oom_kills: usize,
    log: notices::Log,
}

impl Before {
    fn now() -> Self {
        Self {
            oom_kills: oom_kills(),
            log: notices::Log::from_now(),
        }
    }
}

/// How many processes the kernel has killed, for the guest's memory or for a control group's limit.
fn oom_kills() -> usize {
    let counters = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let count = counters
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
    count.unwrap_or(0)
}

/// Waits for the program, and then for its files to reach the host.
fn finish(process: &Process, before: Before) -> Result<Exit> {
    let status = process.wait()?;
    host_files::flush("/");
    let (kills, records) = (oom_kills() - before.oom_kills, before.log.read());
    let mut notices = match status {
        0 => Vec::new(),
        _ => records.explain_failure(),
    };
    let by_groups = records.kills_by_groups();
    let out_of_memory = kills > by_groups.len();
    notices.extend(by_groups.into_iter().take(notices::MAX_LINES));
    Ok(Exit {
        status,
        out_of_memory,
        notices,
    })
}

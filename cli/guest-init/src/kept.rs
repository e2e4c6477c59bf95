//! A VM that stays up.
//!
//! Init stays in the initramfs. Each program gets an attendant: a process with a file tree of its
//! own, which inherits the program's orphans and speaks to the user's command through a tunnel.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use anyhow::{Context, Result, bail};
use nestedsgx_link::kept::{Order, Outdated, Owner, Report};
use nestedsgx_link::{Inbox, Link, System, Tunnel};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::forward::Forwarder;
use crate::host_files::{self, HostFiles};
use crate::{attendant, files, program, system};

/// The argument that makes this program an attendant. Its standard input is its link.
pub const ATTEND: &str = "nestedsgx-attend";

/// How long programs get to end after SIGTERM, and then to be reaped after SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// Init's work. Returns when the power can go off.
pub fn serve(port: File) -> Result<()> {
    let (link, mut inbox) = nestedsgx_link::connect(port.try_clone()?, port);
    link.send(Report::Booted);
    let Order::Prepare { system, owner, now } = inbox.receive()? else {
        bail!("the host did not describe the guest");
    };
    let host_files = match prepare(&system, &owner, now) {
        Ok(host_files) => host_files,
        Err(error) => {
            link.send(Report::Failed(format!("{error:#}")));
            while !matches!(inbox.receive()?, Order::Stop) {}
            return Ok(());
        }
    };
    link.send(Report::Prepared);

    // Each attendant's thread holds a sender, so the receiver learns when the last has gone.
    let (busy, all_gone) = mpsc::channel();
    obey(&mut inbox, &link, &host_files, busy)?;
    thread::spawn(move || while inbox.receive().is_ok() {});
    // Process group 1 means every process but init.
    let _ = process::kill_process_group(Pid::INIT, Signal::TERM);
    if all_gone.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
        // The attendants are spared, so that they can report how their programs have ended.
        (program::children_of(Pid::INIT).into_iter()).for_each(program::kill_children_of);
        let _ = all_gone.recv_timeout(GRACE);
    }
    host_files::flush(host_files::HOST);
    Ok(())
}

fn prepare(system: &System, owner: &Owner, now: SystemTime) -> Result<HostFiles> {
    let host_files = system::prepare(system, owner, now)?;
    // What is not in init's session has been started by a program.
    process::setsid().context("cannot start a session")?;
    let finish = || enter_own_tree(system).and_then(|()| system::finish(system, owner));
    thread::scope(|scope| scope.spawn(finish).join().expect("it does not panic"))?;
    Ok(host_files)
}

fn obey(
    inbox: &mut Inbox<Order>,
    link: &Link<Report>,
    host_files: &HostFiles,
    busy: mpsc::Sender<()>,
) -> Result<()> {
    let mut forwarder = Forwarder::default();
    loop {
        match inbox.receive()? {
            Order::Attend { stream, outdated } => {
                let tunnel = Tunnel::open(link, stream);
                let (host_files, busy) = (host_files.clone(), busy.clone());
                // After a failure the tunnel is dropped, and the user's command sees a reset.
                let _ = thread::Builder::new().spawn(move || {
                    let _busy = busy;
                    run_attendant(tunnel, &host_files, &outdated)
                });
            }
            Order::Connect { stream, port } => forwarder.forward(Tunnel::open(link, stream), port),
            Order::Stop => return Ok(()),
            Order::Prepare { .. } => bail!("the host described the guest again"),
        }
    }
}

fn run_attendant(tunnel: Tunnel, host_files: &HostFiles, outdated: &Outdated) -> io::Result<()> {
    host_files.expire(outdated);
    let (ours, theirs) = UnixStream::pair()?;
    let mut attendant = (Command::new("/init").arg(ATTEND))
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    tunnel.join(ours, || (), || ());
    if !attendant.wait()?.success() {
        kill_strays();
    }
    Ok(())
}

/// Init has inherited the processes of an attendant that was killed, and inherits their children
/// in turn.
fn kill_strays() {
    let is_stray = |&pid: &Pid| process::getsid(Some(pid)).is_ok_and(|session| !session.is_init());
    while let Some(stray) = program::children_of(Pid::INIT).into_iter().find(is_stray) {
        let _ = process::kill_process(stray, Signal::KILL);
        let _ = process::waitpid(Some(stray), WaitOptions::empty());
    }
}

/// An attendant's work.
pub fn attend() -> Result<()> {
    extern "C" fn survive(_signal: libc::c_int) {}
    // When the VM stops, the attendant must outlive its program to report how that ended. Unlike an
    // ignored signal, a handler does not pass to the program.
    // SAFETY: The handler does nothing.
    unsafe { libc::signal(libc::SIGTERM, survive as *const () as libc::sighandler_t) };
    process::set_child_subreaper(Some(process::getpid()))?;

    let channel = io::stdin().as_fd().try_clone_to_owned()?;
    attendant::attend(channel.into(), |system, _, now| {
        system::correct_clock(now)?;
        enter_own_tree(system)
    })
}

/// Gives the calling thread, and the threads and processes that it starts, a new file tree.
fn enter_own_tree(system: &System) -> Result<()> {
    // SAFETY: Only a table of descriptors is unsafe to unshare, and that stays shared.
    unsafe { unshare_unsafe(UnshareFlags::FS | UnshareFlags::NEWNS) }
        .context("cannot make a mount namespace")?;
    files::enter_tree(system)
}

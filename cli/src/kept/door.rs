//! The keeper's socket, through which programs come into the VM.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nestedsgx_files::Server;
use nestedsgx_link::Link;
use nestedsgx_link::kept::{Order, Outdated};
use rustix::process::geteuid;

use super::admission::{self, Answer, Request, Welcome};
use super::entry::peer;
use crate::session::{self, Connections, TICK};

/// The most programs that a VM runs at once.
const MAX_PROGRAMS: usize = 256;
/// Each `exec` looks at every file that the guest remembers, so beyond this many it must forget.
const CROWD: usize = 20_000;

pub struct Door {
    link: Link<Order>,
    connections: Connections,
    files: Server,
    welcome: Welcome,
    guests: Mutex<Guests>,
}

struct Guests {
    are_let_in: bool,
    count: usize,
    /// When the last one left, or the door opened.
    last_left: Instant,
}

impl Door {
    /// Lets the user's commands in, in the background.
    pub fn open(
        socket: UnixListener,
        link: Link<Order>,
        connections: Connections,
        files: Server,
        welcome: Welcome,
    ) -> Arc<Self> {
        let guests = Guests {
            are_let_in: true,
            count: 0,
            last_left: Instant::now(),
        };
        let door = Arc::new(Self {
            link,
            connections,
            files,
            welcome,
            guests: Mutex::new(guests),
        });
        let accepting = door.clone();
        thread::spawn(move || {
            for caller in socket.incoming() {
                let door = accepting.clone();
                let start = |caller| thread::Builder::new().spawn(move || door.serve(caller));
                if caller.and_then(start).is_err() {
                    thread::sleep(TICK);
                }
            }
        });
        door
    }

    pub fn close(&self) {
        self.guests().are_let_in = false;
    }

    pub fn is_closed(&self) -> bool {
        !self.guests().are_let_in
    }

    /// Closes it if no program has run for `patience`, and returns whether it did.
    pub fn close_if_idle(&self, patience: Duration) -> bool {
        let mut guests = self.guests();
        let is_idle = guests.count == 0 && guests.last_left.elapsed() > patience;
        guests.are_let_in &= !is_idle;
        is_idle
    }

    fn guests(&self) -> MutexGuard<'_, Guests> {
        self.guests.lock().expect("no holder of the lock panics")
    }

    fn serve(&self, caller: UnixStream) -> io::Result<()> {
        // The folder keeps others out, but not root.
        if peer(&caller)?.uid() != geteuid().as_raw() {
            return Ok(());
        }
        let Request::Run { writable } = admission::receive(&caller)? else {
            let answer = match self.close_if_idle(Duration::ZERO) {
                true => Answer::Stopping,
                false => Answer::Refused("a program still runs in it".into()),
            };
            return admission::send(&caller, &answer);
        };
        if let Err(answer) = self.count_in() {
            return admission::send(&caller, &answer);
        }
        let result = self.host(caller, writable);
        let mut guests = self.guests();
        (guests.count, guests.last_left) = (guests.count - 1, Instant::now());
        result
    }

    fn count_in(&self) -> Result<(), Answer> {
        let mut guests = self.guests();
        if !guests.are_let_in {
            return Err(Answer::Stopping);
        } else if guests.count == MAX_PROGRAMS {
            let reason = format!("it runs {MAX_PROGRAMS} programs already, which is the limit");
            return Err(Answer::Refused(reason));
        }
        guests.count += 1;
        Ok(())
    }

    /// Returns when the program is over.
    fn host(&self, caller: UnixStream, writable: Vec<OsString>) -> io::Result<()> {
        let mut welcome = self.welcome.clone();
        let wanted = welcome.system.writable.drain(..).chain(writable);
        let writable = match session::without_overlap(wanted.map(PathBuf::from).collect()) {
            Ok(writable) => writable,
            Err(error) => return admission::send(&caller, &Answer::Refused(error.to_string())),
        };
        (welcome.system.writable).extend(writable.iter().map(Into::into));
        admission::send(&caller, &Answer::Welcome(welcome.into()))?;

        // The grant comes first, because the guest must stop caching what it may now change.
        let _grant = self.files.grant(writable);
        let outdated = Outdated {
            notifications: self.files.outdated().into_iter().map(Into::into).collect(),
            crowded: self.files.remembered() > CROWD,
        };
        let (stream, tunnel) = self.connections.open_tunnel(&self.link);
        self.link.send(Order::Attend { stream, outdated });
        let (open, closed) = mpsc::channel::<()>();
        tunnel.join(caller, || (), || drop(open));
        let _ = closed.recv();
        Ok(())
    }
}

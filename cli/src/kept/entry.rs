//! One VM's folder in the registry.
//!
//! The keeper holds a lock on the folder for as long as it lives. So a folder that is not locked
//! belongs to a VM that has ended without `stop`, however it ended.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::session::{Binding, Forward};

const RECORD: &str = "record.json";
const SOCKET: &str = "socket";
/// Holds the reason, if the keeper knows why its VM has ended.
const ENDING: &str = "ending";

/// What a keeper says of its VM. Every release reads every other's, so a field may be missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The keeper's [`nestedsgx_link::kept::PROTOCOL`].
    pub protocol: u32,
    pub state: State,
    /// The keeper's process.
    pub pid: u32,
    /// In seconds since 1970.
    pub started: i64,
    pub cpus: u8,
    pub memory_bytes: u64,
    pub epc_bytes: u64,
    pub resident: bool,
    /// Each is the host's port and the guest's.
    pub forwards: Vec<(u16, u16)>,
    /// The address on which each of those listens.
    pub addresses: Vec<IpAddr>,
    /// Whether the guest is the user's own.
    pub own_guest: bool,
    /// How long such a guest may take to answer its power button.
    pub stop_timeout: Duration,
    /// Whether it has powered off unasked, and in good order.
    pub powered_off: bool,
}

impl Record {
    pub fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.forwards
            .iter()
            .enumerate()
            .map(|(index, &(host, guest))| {
                let on_loopback = Binding::from(Forward { host, guest });
                let address = *self.addresses.get(index).unwrap_or(&on_loopback.address);
                Binding {
                    address,
                    ..on_loopback
                }
            })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Starting,
    Running,
    /// The guest has rebooted, and is not ready yet.
    Restarting,
    Stopping,
    Ended,
}

/// An open folder. It stays the same VM's, even when its name has gone to another.
pub struct Entry {
    folder: File,
}

/// The path of `name` in an open folder. It is short enough for a socket wherever the folder is.
pub fn path_in(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

impl Entry {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(|folder| Self { folder })
    }

    fn path(&self, name: &str) -> PathBuf {
        path_in(&self.folder, name)
    }

    /// Whether `path` leads to this folder.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        let inodes = [self.folder.metadata(), path.metadata()].map(|it| Some(it.ok()?.ino()));
        inodes[0].is_some() && inodes[0] == inodes[1]
    }

    /// Makes this process the keeper, and returns its socket.
    pub(super) fn occupy(&self, record: &Record) -> io::Result<UnixListener> {
        self.folder.lock()?;
        self.write(record)?;
        UnixListener::bind(self.path(SOCKET))
    }

    /// Replaces the record in one step.
    pub(super) fn write(&self, record: &Record) -> io::Result<()> {
        let draft = self.path("draft");
        fs::write(&draft, serde_json::to_vec(record)?)?;
        fs::rename(draft, self.path(RECORD))
    }

    pub(super) fn write_ending(&self, reason: &str) -> io::Result<()> {
        fs::write(self.path(ENDING), reason)
    }

    /// Whether the socket is still there. Logging out removes `XDG_RUNTIME_DIR`, for one.
    pub(super) fn is_reachable(&self) -> bool {
        self.path(SOCKET).exists()
    }

    pub fn record(&self) -> Record {
        let bytes = fs::read(self.path(RECORD)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Why the VM has ended, or `None` while its keeper lives.
    pub fn ending(&self) -> Option<String> {
        // A new descriptor, so that the lock goes again at once.
        match File::open(self.path(".")).map(|folder| folder.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => None,
            _ => Some(fs::read_to_string(self.path(ENDING)).unwrap_or_else(|_| {
                match self.path(RECORD).exists() {
                    true => "its keeper was killed".to_owned(),
                    false => "it was stopped".to_owned(),
                }
            })),
        }
    }

    /// Like [`Self::ending`], but gives a keeper that is on its way out time to go.
    pub fn await_ending(&self, patience: Duration) -> Option<String> {
        let began = Instant::now();
        while self.ending().is_none() && began.elapsed() < patience {
            thread::sleep(Duration::from_millis(20));
        }
        self.ending()
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.path(SOCKET))
    }

    /// A pidfd for the keeper. The kernel names the process, since the record's number may be
    /// that of another PID namespace.
    pub fn keeper(&self) -> Result<OwnedFd> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(self.path(SOCKET))?)?;
        let pid = Pid::from_raw(peer(&socket.into())?.pid());
        let pid = pid.context("its keeper is in another PID namespace")?;
        let keeper = pidfd_open(pid, PidfdFlags::empty())?;
        // If the keeper lives now, it had that number a moment ago.
        self.ending()
            .map_or(Ok(keeper), |ending| anyhow::bail!(ending))
    }
}

/// Who is at the far end of `socket`. rustix's version cannot express the process number 0.
pub(super) fn peer(socket: &UnixStream) -> io::Result<UnixCredentials> {
    Ok(getsockopt(socket, sockopt::PeerCredentials)?)
}

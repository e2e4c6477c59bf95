//! The QEMU process.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

use super::log::{Log, Recorder, Source};

/// A QEMU that is known to start.
pub struct Qemu {
    path: PathBuf,
    major_version: u32,
}

impl Qemu {
    /// Asks the program at `path` for its version.
    pub fn probe(path: PathBuf) -> Result<Self> {
        let output = Command::new(&path)
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run QEMU as {path:?}"))?;
        let major_version = String::from_utf8_lossy(&output.stdout)
            .split_once("QEMU emulator version ")
            .and_then(|(_, version)| version.split('.').next()?.parse().ok())
            .with_context(|| {
                let complaint = String::from_utf8_lossy(&output.stderr);
                let complaint = complaint.lines().next().unwrap_or("it printed no version");
                format!("{path:?} is not a working QEMU: {complaint}")
            })?;
        Ok(Self {
            path,
            major_version,
        })
    }

    pub(super) fn major_version(&self) -> u32 {
        self.major_version
    }
}

/// Appends `path` to a list of QEMU properties, in which a comma is written twice.
pub(super) fn with_path(properties: &str, path: &Path) -> OsString {
    let parts: Vec<_> = path
        .as_os_str()
        .as_bytes()
        .split(|&byte| byte == b',')
        .collect();
    OsString::from_vec([properties.as_bytes(), &parts.join(&b",,"[..])].concat())
}

/// A QEMU command line under construction. Everything passes between QEMU and us through
/// inherited descriptors, so runs share no name and leave no file behind.
pub struct Launch {
    command: Command,
    inherited: Vec<OwnedFd>,
    logs: Vec<(Source, UnixStream)>,
}

impl Launch {
    pub(super) fn new(qemu: &Qemu) -> Self {
        let mut command = Command::new(&qemu.path);
        command.args([
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-no-reboot",
        ]);
        Self {
            command,
            inherited: Vec::new(),
            logs: Vec::new(),
        }
    }

    /// Adds an option and its value.
    pub fn option(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.arg(name).arg(value);
        self
    }

    /// Adds a file to the firmware configuration device.
    pub(super) fn fw_cfg(&mut self, name: &str, contents: &[u8]) -> io::Result<&mut Self> {
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
        file.write_all(contents)?;
        let fd = file.as_raw_fd();
        self.inherited.push(file.into());
        Ok(self.option("-fw_cfg", format!("name={name},file=/proc/self/fd/{fd}")))
    }

    /// Adds a character device named `id`, and returns our end of it.
    pub(super) fn socket(&mut self, id: &str) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.option(
            "-chardev",
            format!("socket,id={id},fd={}", theirs.as_raw_fd()),
        );
        self.inherited.push(theirs.into());
        Ok(ours)
    }

    /// Adds a character device named `id`, whose output goes to the log.
    pub(super) fn log(&mut self, id: &str, source: Source) -> io::Result<&mut Self> {
        let socket = self.socket(id)?;
        self.logs.push((source, socket));
        Ok(self)
    }

    /// Starts QEMU, and copies its log to `boot_log` as it comes.
    ///
    /// QEMU is killed when the calling thread ends, however that happens.
    pub fn start(self, boot_log: Option<File>) -> Result<Vm> {
        let Self {
            mut command,
            inherited,
            mut logs,
        } = self;
        let (complaints, stderr) = UnixStream::pair()?;
        logs.push((Source::Qemu, complaints));
        // In a group of its own, QEMU does not get the Ctrl-C that is meant for the program.
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(OwnedFd::from(stderr));
        command.process_group(0);

        let parent = getpid();
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(parent) {
                return Err(Errno::SRCH.into());
            }
            Ok(inherited
                .iter()
                .try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: The closure only makes system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };
        let child = command.spawn().context("cannot start QEMU")?;

        let recorder = Arc::new(Recorder::new(boot_log));
        let record = |(source, socket)| {
            let recorder = recorder.clone();
            thread::spawn(move || recorder.record(source, socket))
        };
        let readers = logs.into_iter().map(record).collect();
        Ok(Vm {
            child,
            recorder,
            readers,
        })
    }
}

/// A running QEMU. Dropping it kills QEMU.
pub struct Vm {
    child: Child,
    recorder: Arc<Recorder>,
    readers: Vec<JoinHandle<()>>,
}

/// What is left of a VM that has ended.
#[derive(Debug)]
pub struct Remains {
    /// QEMU's exit status, or `None` if it had to be killed.
    pub status: Option<ExitStatus>,
    /// What it printed.
    pub log: Log,
}

impl Vm {
    /// Waits up to `patience` for QEMU to exit, and then kills it.
    pub fn finish(mut self, patience: Duration) -> Result<Remains> {
        let deadline = Instant::now() + patience;
        let status = loop {
            let status = self.child.try_wait().context("cannot wait for QEMU")?;
            if status.is_some() || Instant::now() >= deadline {
                break status;
            }
            thread::sleep(Duration::from_millis(5));
        };
        self.kill();
        for reader in self.readers.drain(..) {
            reader.join().expect("recording does not panic");
        }
        Ok(Remains {
            status,
            log: self.recorder.take(),
        })
    }

    fn kill(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_a_property() {
        let path = Path::new(OsStr::from_bytes(b"/a,readonly=off,,\xff,"));
        assert_eq!(
            with_path("x=1,path=", path).as_bytes(),
            b"x=1,path=/a,,readonly=off,,,,\xff,,"
        );
    }
}

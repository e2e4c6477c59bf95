//! QEMU's command line.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;

use super::linux::VIRTIO;
use super::log::Source;
use super::qemu::{Qemu, Vm};
use crate::child;

/// Appends `path` to a list of QEMU properties, in which a comma is written twice.
pub(super) fn with_path(properties: &str, path: &Path) -> OsString {
    let parts: Vec<_> = path
        .as_os_str()
        .as_bytes()
        .split(|&byte| byte == b',')
        .collect();
    OsString::from_vec([properties.as_bytes(), &parts.join(&b",,"[..])].concat())
}

/// The contents of a file for the guest.
pub enum Blob {
    /// Those of a file that QEMU opens.
    File(PathBuf),
    /// These, which are never written to a disk.
    Bytes(Vec<u8>),
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

/// Where a VM's character devices lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    /// All to this process.
    Captured,
    /// The console to the standard streams, with a copy for the log, and the rest to this process.
    Interactive,
    /// None to this process: the command is for a shell.
    Printed,
}

/// A QEMU command line under construction. Everything passes between QEMU and us through
/// inherited descriptors, so runs share no name and leave no file behind.
pub struct Launch {
    command: Command,
    wiring: Wiring,
    inherited: Vec<OwnedFd>,
    logs: Vec<(Source, OwnedFd)>,
}

impl Launch {
    pub(super) fn new(qemu: &Qemu, wiring: Wiring) -> Self {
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
            wiring,
            inherited: Vec::new(),
            logs: Vec::new(),
        }
    }

    /// Adds an option and its value.
    pub fn option(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.arg(name).arg(value);
        self
    }

    /// Adds a file to QEMU's fw_cfg device.
    pub(super) fn fw_cfg(&mut self, name: &str, contents: &Blob) -> io::Result<&mut Self> {
        match contents {
            Blob::File(path) => {
                Ok(self.option("-fw_cfg", with_path(&format!("name={name},file="), path)))
            }
            Blob::Bytes(bytes) => self.fw_cfg_bytes(name, bytes),
        }
    }

    /// The same, for contents that no other process is to see.
    pub(super) fn fw_cfg_bytes(&mut self, name: &str, contents: &[u8]) -> io::Result<&mut Self> {
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
        file.write_all(contents)?;
        let fd = self.inherit(file);
        Ok(self.option("-fw_cfg", format!("name={name},file=/proc/self/fd/{fd}")))
    }

    /// The same, for a setting.
    pub(super) fn fw_cfg_text(&mut self, name: &str, text: impl ToString) -> &mut Self {
        let text = text.to_string().replace(',', ",,");
        self.option("-fw_cfg", format!("name={name},string={text}"))
    }

    /// Adds a character device named `id`, and returns our end of it.
    pub(super) fn socket(&mut self, id: &str) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let device = match self.wiring {
            Wiring::Printed => format!("null,id={id}"),
            _ => format!("socket,id={id},fd={}", self.inherit(theirs)),
        };
        self.option("-chardev", device);
        Ok(ours)
    }

    /// Adds a virtio port, which the guest finds as `/dev/virtio-ports/NAME`, and returns our end.
    pub(crate) fn named_port(&mut self, name: &str) -> io::Result<UnixStream> {
        let ours = self.socket("port")?;
        self.option("-device", format!("virtio-serial-pci,max_ports=2,{VIRTIO}"))
            .option(
                "-device",
                format!("virtserialport,chardev=port,name={name}"),
            );
        Ok(ours)
    }

    /// Adds a character device named `id`, whose output goes to the log.
    pub(super) fn log(&mut self, id: &str, source: Source) -> io::Result<&mut Self> {
        // With `mux`, Ctrl-A X ends QEMU. Ctrl-C is the guest's.
        let streams = format!("stdio,id={id},mux=on,signal=off");
        let device = match (self.wiring, source) {
            (Wiring::Printed, Source::Console) => streams,
            (Wiring::Printed, _) => format!("file,id={id},path=/dev/stderr,append=on"),
            (Wiring::Interactive, Source::Console) => {
                let (ours, theirs) = io::pipe()?;
                self.logs.push((source, ours.into()));
                format!("{streams},logfile=/proc/self/fd/{}", self.inherit(theirs))
            }
            (Wiring::Interactive | Wiring::Captured, _) => {
                let socket = self.socket(id)?;
                self.logs.push((source, socket.into()));
                return Ok(self);
            }
        };
        Ok(self.option("-chardev", device))
    }

    pub(super) fn inherit(&mut self, fd: impl Into<OwnedFd>) -> RawFd {
        self.inherited.push_mut(fd.into()).as_raw_fd()
    }

    /// The command, quoted for a shell. For a terminal, each option gets a line.
    pub fn print(&self) -> Result<()> {
        let on_terminal = io::stdout().is_terminal();
        let mut text = shlex::bytes::try_quote(self.command.get_program().as_bytes())?.into_owned();
        for word in self.command.get_args().map(OsStr::as_bytes) {
            let starts_line = on_terminal && word.starts_with(b"-");
            text.extend(if starts_line { " \\\n    " } else { " " }.bytes());
            text.extend(&*shlex::bytes::try_quote(word)?);
        }
        text.push(b'\n');
        (io::stdout().write_all(&text)).context("cannot write to standard output")
    }

    /// Starts QEMU, and copies its log to `boot_log` as it comes.
    ///
    /// QEMU is killed when the calling thread ends, however that happens.
    pub fn start(self, boot_log: Option<File>) -> Result<Vm> {
        let Self {
            mut command,
            wiring,
            inherited,
            mut logs,
        } = self;
        let (complaints, stderr) = UnixStream::pair()?;
        logs.push((Source::Qemu, complaints.into()));
        command.stderr(OwnedFd::from(stderr));
        let last_signal = if wiring == Wiring::Captured {
            // In a group of its own, QEMU does not get the Ctrl-C that is meant for the program.
            command.stdin(Stdio::null()).stdout(Stdio::null());
            command.process_group(0);
            Signal::KILL
        } else {
            // Touching the terminal from the background would stop QEMU.
            if crate::session::is_foreground(io::stdin()) == Some(false) {
                command.stdin(Stdio::null());
            }
            // It has a terminal to restore and disks to flush.
            Signal::TERM
        };

        let prepare = move || {
            Ok(inherited
                .iter()
                .try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: The closure only makes system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };
        let child = child::tie(&mut command, last_signal).spawn();

        Ok(Vm::watch(
            child.context("cannot start QEMU")?,
            logs,
            boot_log,
        ))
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

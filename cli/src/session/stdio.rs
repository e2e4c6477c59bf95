//! This process's standard streams, joined to the program's.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_link::{Link, Receiver, STDERR, STDIN, STDOUT, Stdio, Terminal, ToGuest};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{tcgetpgrp, tcgetwinsize};

/// The kinds of this process's streams.
pub fn describe() -> Stdio {
    let terminal = tcgetwinsize(stdout()).ok().map(|size| Terminal {
        rows: size.ws_row,
        columns: size.ws_col,
        input: is_same_file(stdin(), stdout()),
    });
    Stdio {
        terminal,
        merge_stderr: is_same_file(stdout(), stderr()),
    }
}

fn is_same_file(a: BorrowedFd, b: BorrowedFd) -> bool {
    let identity = |fd| {
        rustix::fs::fstat(fd)
            .ok()
            .map(|stat| (stat.st_dev, stat.st_ino))
    };
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Whether this process is in the foreground of `fd`; `None` unless that is its terminal.
pub fn is_foreground(fd: impl AsFd) -> Option<bool> {
    tcgetpgrp(fd)
        .ok()
        .map(|group| group == rustix::process::getpgrp())
}

/// Sends standard input to the program, in the background. A read error ends it.
pub fn send_input(link: &Link<ToGuest>) {
    let sender = link.sender(STDIN);
    thread::spawn(move || sender.copy_from(Blocking(stdin())));
}

/// The program's standard output and error.
pub struct Output {
    stdout: Receiver,
    stderr: Option<Receiver>,
}

impl Output {
    pub fn open(link: &Link<ToGuest>, stdio: Stdio) -> Self {
        let stderr = (!stdio.merge_stderr).then(|| link.receiver(STDERR));
        Self {
            stdout: link.receiver(STDOUT),
            stderr,
        }
    }

    /// Copies both to their end.
    pub fn copy(self) -> Result<()> {
        let errors = thread::spawn(|| self.stderr.map_or(Ok(()), |stream| copy(stream, stderr())));
        let output = copy(self.stdout, stdout()).context("cannot write to standard output");
        let errors = errors.join().expect("copying does not panic");
        output.and(errors.context("cannot write to standard error"))
    }
}

/// A closed pipe is the program's to deal with: it finds its own closed in turn.
fn copy(stream: Receiver, fd: BorrowedFd<'static>) -> io::Result<()> {
    match stream.copy_to(Blocking(fd)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// An unbuffered stream that waits even if whoever shares it has made it non-blocking.
struct Blocking(BorrowedFd<'static>);

impl Blocking {
    fn wait_for(&self, readiness: PollFlags) -> io::Result<()> {
        poll(&mut [PollFd::new(&self.0, readiness)], None)?;
        Ok(())
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.wait_for(PollFlags::IN)?;
            // Reading a terminal from the background would stop us, for input that the program
            // may never want.
            if is_foreground(self.0) == Some(false) {
                thread::sleep(Duration::from_millis(200));
                continue;
            }
            match rustix::io::read(self.0, &mut *buffer) {
                Err(Errno::AGAIN) => {}
                result => return Ok(result?),
            }
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(self.0, bytes) {
                Err(Errno::AGAIN) => self.wait_for(PollFlags::OUT)?,
                result => return Ok(result?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

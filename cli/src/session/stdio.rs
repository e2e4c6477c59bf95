//! This process's standard streams, joined to the program's.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nestedsgx_link::{Link, Receiver, STDERR, STDOUT, Stdio, TERMINAL, Terminal, ToGuest};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use super::last_words::Remembering;
use super::terminal;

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

/// Whether both are open on one file.
pub fn is_same_file(a: BorrowedFd, b: BorrowedFd) -> bool {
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

/// Standard input.
pub fn input() -> impl Read + Send + 'static {
    Blocking(stdin())
}

/// The program's standard output and error, and the echo of a terminal that is neither.
pub struct Output {
    stdout: Receiver,
    stderr: Option<Receiver>,
    echo: Option<Receiver>,
}

impl Output {
    pub fn open(link: &Link<ToGuest>, stdio: Stdio, has_keyboard: bool) -> Self {
        Self {
            stdout: link.receiver(STDOUT),
            stderr: (!stdio.merge_stderr).then(|| link.receiver(STDERR)),
            echo: (has_keyboard && stdio.terminal.is_none()).then(|| link.receiver(TERMINAL)),
        }
    }

    /// Copies all to their end.
    pub fn copy(self) -> Result<()> {
        thread::scope(|scope| {
            if let Some(echo) = self.echo {
                scope.spawn(|| match terminal::open_for_echo() {
                    Some(terminal) => copy(echo, Blocking(terminal.as_fd())),
                    None => echo.copy_to(io::sink()),
                });
            }
            let sink = |fd, is_stderr| Remembering {
                sink: Blocking(fd),
                is_stderr,
            };
            let errors =
                (self.stderr).map(|stream| scope.spawn(move || copy(stream, sink(stderr(), true))));
            let output =
                copy(self.stdout, sink(stdout(), false)).context("cannot write to standard output");
            let errors = errors.map_or(Ok(()), |copy| copy.join().expect("it does not panic"));
            output.and(errors.context("cannot write to standard error"))
        })
    }
}

/// A closed pipe is the program's to deal with: it finds its own closed in turn.
fn copy(stream: Receiver, sink: impl Write) -> io::Result<()> {
    match stream.copy_to(sink) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// An unbuffered stream that waits even if whoever shares it has made it non-blocking.
struct Blocking<'a>(BorrowedFd<'a>);

impl Blocking<'_> {
    fn wait_for(&self, readiness: PollFlags) -> io::Result<()> {
        poll(&mut [PollFd::new(&self.0, readiness)], None)?;
        Ok(())
    }
}

impl Read for Blocking<'_> {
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

impl Write for Blocking<'_> {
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

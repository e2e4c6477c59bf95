//! The program's standard streams: pipes or a pseudo-terminal, joined to the link.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::thread;

use anyhow::Result;
use nestedsgx_link::{Link, Program, STDERR, STDIN, STDOUT, Terminal, ToHost};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, Winsize};

/// What makes a terminal report the end of its input.
const CONTROL_D: u8 = 4;

/// The program's ends of its streams.
pub struct Theirs {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// Init's ends.
pub struct Ours {
    stdin: File,
    stdout: File,
    stderr: Option<File>,
    /// The master side of the terminal, if standard input is one.
    pub keyboard: Option<File>,
}

/// Creates the streams that `program` asks for.
pub fn open(program: &Program) -> Result<(Ours, Theirs)> {
    let terminal = program.stdio.terminal;
    let (our_stdout, stdout) = terminal.map_or_else(output_pipe, open_terminal)?;
    let (our_stderr, stderr) = if program.stdio.merge_stderr {
        (None, stdout.try_clone()?)
    } else {
        output_pipe().map(|(ours, theirs)| (Some(ours), theirs))?
    };
    let (our_stdin, stdin, keyboard) = if terminal.is_some_and(|terminal| terminal.input) {
        (
            our_stdout.try_clone()?,
            stdout.try_clone()?,
            Some(our_stdout.try_clone()?),
        )
    } else {
        let (reader, writer) = io::pipe()?;
        (OwnedFd::from(writer).into(), reader.into(), None)
    };
    // Opening /dev/stdout and its kin checks the owner.
    for fd in [&stdin, &stdout, &stderr] {
        fchown(fd, Some(program.user.uid), Some(program.user.gid))?;
    }
    let ours = Ours {
        stdin: our_stdin,
        stdout: our_stdout,
        stderr: our_stderr,
        keyboard,
    };
    Ok((
        ours,
        Theirs {
            stdin,
            stdout,
            stderr,
        },
    ))
}

impl Ours {
    /// Copies in the background.
    ///
    /// Errors are not reported: each means that the program has closed its end.
    pub fn join_to(self, link: &Link<ToHost>) {
        let (input, mut stdin) = (link.receiver(STDIN), self.stdin);
        let is_terminal = self.keyboard.is_some();
        thread::spawn(move || {
            if input.copy_to(&stdin).is_ok() && is_terminal {
                let _ = stdin.write_all(&[CONTROL_D]);
            }
        });

        for (id, source) in [(STDOUT, Some(self.stdout)), (STDERR, self.stderr)] {
            if let Some(source) = source {
                let sender = link.sender(id);
                thread::spawn(move || sender.copy_from(source));
            }
        }
    }
}

fn output_pipe() -> Result<(File, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), writer.into()))
}

fn open_terminal(terminal: Terminal) -> Result<(File, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;

    // The host's terminal already echoes input and translates output.
    let mut modes = termios::tcgetattr(&slave)?;
    modes.local_modes -= LocalModes::ECHO;
    modes.output_modes -= OutputModes::OPOST;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    let size = Winsize {
        ws_row: terminal.rows,
        ws_col: terminal.columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    termios::tcsetwinsize(&slave, size)?;
    Ok((master.into(), slave))
}

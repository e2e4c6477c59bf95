//! Processes on the host, with a limit on every wait.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal, set_parent_process_death_signal,
};

use crate::{PATIENCE, eventually};

/// What a process or a script has left.
pub struct Output {
    /// Its exit status, or `None` if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output, less the lines that were read before.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

impl Output {
    /// The standard output as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The standard error as text.
    pub fn errors(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        self
    }

    /// Asserts that NestedSGX itself failed, and said so in one line that has `words` in it.
    #[track_caller]
    pub fn expect_failure(self, words: &str) {
        let line = self.expect_status(125).errors();
        let is_one_line = line.starts_with("nestedsgx: ") && line.lines().count() == 1;
        assert!(
            is_one_line && line.contains(words),
            "expected one line with {words:?}: {line}"
        );
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (status, text, errors) = (self.status, self.text(), self.errors());
        write!(
            f,
            "status {status:?}\n--- stdout\n{text:.20000}\n--- stderr\n{errors:.20000}"
        )
    }
}

/// A running process. It is killed when this is dropped, or when the test program ends.
pub struct Process {
    pid: Pid,
    handle: OwnedFd,
    exit: Receiver<ExitStatus>,
    stdin: Option<mpsc::Sender<Vec<u8>>>,
    stdout: Pipe,
    stderr: Pipe,
}

impl Process {
    /// Starts `command` with a pipe for each standard stream.
    pub fn start(command: &mut Command) -> Self {
        Self::start_as_it_is(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped()),
        )
    }

    /// Starts `command` with the streams that it has been given, and uses it up.
    pub fn start_as_it_is(command: &mut Command) -> Self {
        let mut command = std::mem::replace(command, Command::new(""));
        let prepare = || {
            // Programs in the guest would ignore what `nohup` or a script's `&` has us ignore.
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: This installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: The closure only makes system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };

        // That signal comes when the parent thread ends, so the parent is one that waits.
        let (deliver, process) = mpsc::channel();
        thread::spawn(move || {
            let mut child = command
                .spawn()
                .unwrap_or_else(|error| panic!("{command:?}: {error}"));
            drop(command);
            let (report, exit) = mpsc::channel();
            let pid = Pid::from_child(&child);
            let _ = deliver.send(Self {
                pid,
                handle: pidfd_open(pid, PidfdFlags::empty()).unwrap(),
                exit,
                stdin: child.stdin.take().map(feed),
                stdout: Pipe::new(child.stdout.take()),
                stderr: Pipe::new(child.stderr.take()),
            });
            let _ = report.send(child.wait().unwrap());
        });
        process.recv().expect("the process starts")
    }

    /// Queues `bytes` for the standard input.
    pub fn send(&mut self, bytes: impl Into<Vec<u8>>) {
        let _ = self
            .stdin
            .as_ref()
            .expect("standard input is open")
            .send(bytes.into());
    }

    /// The next line of the standard output without its end, or `None` if there are no more.
    #[track_caller]
    pub fn try_line(&mut self) -> Option<String> {
        self.stdout.line()
    }

    /// The next line of the standard output, without its end.
    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.try_line() {
            Some(line) => line,
            None => panic!("expected another line: {:?}", self.wait()),
        }
    }

    /// Like [`Self::line`], for a line that may be long in coming.
    #[track_caller]
    pub fn line_within(&mut self, patience: Duration) -> String {
        let deadline = Instant::now() + patience;
        while !self.stdout.bytes.contains(&b'\n') && self.stdout.fill(deadline) {}
        self.line()
    }

    /// The next line of the standard error, without its end.
    #[track_caller]
    pub fn error_line(&mut self) -> String {
        match self.stderr.line() {
            Some(line) => line,
            None => panic!("expected another line of errors: {:?}", self.wait()),
        }
    }

    /// Sends a signal to the process alone.
    pub fn signal(&self, signal: Signal) {
        pidfd_send_signal(&self.handle, signal).unwrap();
    }

    /// The QEMU that this `nestedsgx run` starts.
    pub fn qemu(&self) -> Pid {
        qemu_of(self.pid)
    }

    /// Waits for the process to end while its standard input stays open.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let deadline = Instant::now() + PATIENCE;
        while self.stdout.fill(deadline) {}
        while self.stderr.fill(deadline) {}
        Output {
            status: self
                .exit
                .recv_timeout(PATIENCE)
                .expect("the process ends")
                .code(),
            stdout: std::mem::take(&mut self.stdout.bytes),
            stderr: std::mem::take(&mut self.stderr.bytes),
        }
    }

    /// Ends the standard input, and waits for the process to end.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.stdin = None;
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.handle, Signal::KILL);
    }
}

/// Waits for the QEMU that `parent` starts.
pub fn qemu_of(parent: Pid) -> Pid {
    let parent = format!("PPid:\t{}\n", parent.as_raw_nonzero());
    let is_ours = |pid: &i32| {
        let read = |name| fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        String::from_utf8_lossy(&read("status")).contains(&parent)
            && String::from_utf8_lossy(&read("cmdline")).contains("-machine")
    };
    eventually("QEMU to start", || {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Pid::from_raw(pids.find(is_ours)?)
    })
}

/// Whether any thread of a process has yet to exit. Until then it may hold its files and locks.
pub fn is_running(process: Pid) -> bool {
    pidfd_open(process, PidfdFlags::empty()).is_ok_and(|handle| {
        let mut exit = [PollFd::new(&handle, PollFlags::IN)];
        poll(&mut exit, Some(&Timespec::default())).unwrap() == 0
    })
}

fn feed(mut stdin: ChildStdin) -> mpsc::Sender<Vec<u8>> {
    let (queue, chunks) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || chunks.iter().try_for_each(|chunk| stdin.write_all(&chunk)));
    queue
}

/// An output of a process, read in the background.
pub struct Pipe {
    chunks: Receiver<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Pipe {
    /// Starts reading. With no `reader`, the output is empty.
    pub fn new(reader: Option<impl Read + Send + 'static>) -> Self {
        let (deliver, chunks) = mpsc::channel();
        if let Some(mut reader) = reader {
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                loop {
                    match reader.read(&mut buffer) {
                        Ok(length @ 1..) => drop(deliver.send(buffer[..length].to_vec())),
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        Ok(0) | Err(_) => return,
                    }
                }
            });
        }
        Self {
            chunks,
            bytes: Vec::new(),
        }
    }

    /// The next line without its end, or `None` if there are no more.
    #[track_caller]
    pub fn line(&mut self) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(end) = self.bytes.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.bytes.drain(..=end).collect();
                return Some(String::from_utf8_lossy(&line[..end]).into_owned());
            }
            if !self.fill(deadline) {
                return None;
            }
        }
    }

    /// Waits for more bytes. Returns false at the end.
    #[track_caller]
    fn fill(&mut self, deadline: Instant) -> bool {
        let left = deadline.checked_duration_since(Instant::now());
        match left.map_or(Err(RecvTimeoutError::Timeout), |left| {
            self.chunks.recv_timeout(left)
        }) {
            Ok(chunk) => self.bytes.extend(chunk),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => {
                panic!(
                    "gave up waiting; so far: {:.20000}",
                    String::from_utf8_lossy(&self.bytes)
                )
            }
        }
        true
    }
}

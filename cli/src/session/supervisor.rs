//! The host's side of the conversation with the guest's init.
//!
//! Threads turn everything that can happen into an [`Event`], and one loop decides. That loop
//! never waits for the guest or for the program's streams, so signals and the timeout always work.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
use nestedsgx_link::{Exit, Inbox, Link, Program, Signal, System, ToGuest, ToHost};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::forward::Connections;
use super::progress::Progress;
use super::stall::{self, StallWatch};
use super::stdio::{self, Output};
use super::{Ending, Listener};
use crate::vm::Vm;

/// Far longer than any boot that is going to succeed, even on a crowded machine.
const BOOT_LIMIT: Duration = Duration::from_secs(600);
/// The limit on each wait that should be short: for the guest to answer a signal or to flush its
/// files, and for others to take the last words of a program.
const GRACE: Duration = Duration::from_secs(10);
/// How often deadlines are checked and progress is drawn.
const TICK: Duration = Duration::from_millis(100);

enum Event {
    Guest(ToHost),
    LinkBroke(io::Error),
    Signal(i32),
    OutputEnded(Result<()>),
}

/// Why a session failed.
pub enum Fault {
    /// QEMU has closed the link; its log may say why.
    Vanished,
    Other(anyhow::Error),
}

enum Phase {
    /// Linux is starting, and this is what it will be asked to run.
    Booting(Box<System>, Box<Program>),
    Starting,
    Running,
    /// The program ended at this time, and not all of its output has been taken.
    Draining(Exit, Instant),
}

pub struct Supervisor {
    link: Link<ToGuest>,
    events: mpsc::Receiver<Event>,
    post: mpsc::Sender<Event>,
    phase: Phase,
    progress: Option<Progress>,
    stalls: StallWatch,
    output: Option<Output>,
    output_ended: Option<Result<()>>,
    listeners: Vec<Listener>,
    connections: Connections,
    began: Instant,
    timeout: Option<Duration>,
    /// When the program was killed for running out of time.
    timed_out: Option<Instant>,
    /// Whether the user has sent a signal.
    signalled: bool,
    /// The oldest signal that the guest has not answered, and when it was sent.
    unanswered: Option<(Instant, u8)>,
    /// Whether QEMU will exit without our help.
    going_down: bool,
}

/// `Some` when the session is over.
type Verdict = Option<Result<Ending, Fault>>;

impl Supervisor {
    pub fn new(
        socket: UnixStream,
        system: System,
        program: Program,
        listeners: Vec<Listener>,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let (link, inbox) = nestedsgx_link::connect(socket.try_clone()?, socket);
        let (post, events) = mpsc::channel();
        let output = Output::open(&link, program.stdio);
        relay_messages(inbox, post.clone());
        relay_signals(post.clone()).context("cannot catch signals")?;
        Ok(Self {
            link,
            events,
            post,
            phase: Phase::Booting(system.into(), program.into()),
            progress: Progress::on_terminal(),
            stalls: StallWatch::from_environment()?,
            output: Some(output),
            output_ended: None,
            listeners,
            connections: Connections::default(),
            began: Instant::now(),
            timeout,
            timed_out: None,
            signalled: false,
            unanswered: None,
            going_down: false,
        })
    }

    /// Returns how the session ended, and whether QEMU is about to exit by itself.
    pub fn run(mut self, vm: &Vm) -> (Result<Ending, Fault>, bool) {
        loop {
            let verdict = match self.events.recv_timeout(TICK) {
                Ok(event) => self.handle(event),
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => None,
            };
            if let Some(result) = verdict
                .or_else(|| self.check_done())
                .or_else(|| self.check_time(vm))
            {
                return (result, self.going_down);
            }
            self.show_progress(vm);
        }
    }

    fn show_progress(&mut self, vm: &Vm) {
        let doing = match self.phase {
            Phase::Booting(..) => "booting the confidential VM",
            Phase::Starting => "starting the program",
            Phase::Running | Phase::Draining(..) => return,
        };
        let boot = vm.boot();
        if self.stalls.is_due(&boot) {
            self.progress.iter_mut().for_each(Progress::erase);
            stall::report_slow(&boot);
        }
        if let Some(progress) = &mut self.progress {
            progress.show(doing, self.began.elapsed());
        }
    }

    fn handle(&mut self, event: Event) -> Verdict {
        match event {
            Event::Guest(message) => return self.handle_message(message),
            Event::Signal(number) => return self.handle_signal(number),
            Event::OutputEnded(result) => self.output_ended = Some(result),
            Event::LinkBroke(error) if error.kind() == ErrorKind::InvalidData => {
                return fail(anyhow!(error).context("the guest broke the protocol"));
            }
            Event::LinkBroke(_) => {
                self.going_down = true;
                self.await_output();
                return Some(Err(Fault::Vanished));
            }
        }
        None
    }

    fn handle_message(&mut self, message: ToHost) -> Verdict {
        self.phase = match (message, std::mem::replace(&mut self.phase, Phase::Starting)) {
            (ToHost::Ready, Phase::Booting(system, program)) => {
                self.link.send(ToGuest::Start {
                    system,
                    program,
                    now: SystemTime::now(),
                });
                Phase::Starting
            }
            (ToHost::Started, Phase::Starting) => {
                self.connect_program();
                Phase::Running
            }
            (ToHost::Signalled, phase) => {
                self.unanswered = None;
                phase
            }
            (ToHost::Exited(exit), Phase::Running) => Phase::Draining(exit, Instant::now()),
            (ToHost::Failed(reason), _) => {
                self.power_off();
                return fail(anyhow!(reason.replace(char::is_control, " ")));
            }
            (message, _) => return fail(anyhow!("the guest said {message:?} out of turn")),
        };
        None
    }

    fn handle_signal(&mut self, number: i32) -> Verdict {
        if !matches!(self.phase, Phase::Running) {
            return Some(Ok(Ending::Signalled(number as u8)));
        }
        let signal = if number == SIGINT {
            Signal::Interrupt
        } else {
            Signal::Terminate
        };
        self.link.send(ToGuest::Signal(signal));
        self.signalled = true;
        self.unanswered
            .get_or_insert((Instant::now(), number as u8));
        None
    }

    fn connect_program(&mut self) {
        // The progress line must be gone before the program's first byte appears.
        self.progress = None;
        stdio::send_input(&self.link);
        for listener in self.listeners.drain(..) {
            self.connections.serve(listener, self.link.clone());
        }
        if let Some(output) = self.output.take() {
            let post = self.post.clone();
            thread::spawn(move || post.send(Event::OutputEnded(output.copy())));
        }
    }

    fn power_off(&mut self) {
        self.link.send(ToGuest::PowerOff);
        self.going_down = true;
    }

    /// Lets the last words of a program that went down with its VM reach the user.
    fn await_output(&mut self) {
        if self.output.is_none() && self.output_ended.is_none() {
            let _ = self.events.recv_timeout(GRACE);
        }
    }

    fn check_done(&mut self) -> Verdict {
        let Phase::Draining(ref exit, ended) = self.phase else {
            return None;
        };
        let is_overdue = ended.elapsed() > GRACE;
        // A slow reader gets all the output, unless the user has asked for an end.
        let output_pending = self.output_ended.is_none() && !(self.signalled && is_overdue);
        if output_pending || (self.connections.are_replying() && !is_overdue) {
            return None;
        }
        let exit = exit.clone();
        self.power_off();
        Some(match self.output_ended.take() {
            _ if self.timed_out.is_some() => Ok(Ending::TimedOut),
            Some(Err(error)) => Err(Fault::Other(error)),
            Some(Ok(())) | None => Ok(Ending::Exited(exit)),
        })
    }

    fn check_time(&mut self, vm: &Vm) -> Verdict {
        if let Some((sent, number)) = self.unanswered
            && sent.elapsed() > GRACE
        {
            return Some(Ok(Ending::Signalled(number)));
        }
        if let Some(killed) = self.timed_out {
            return (killed.elapsed() > GRACE).then_some(Ok(Ending::TimedOut));
        }
        let elapsed = self.began.elapsed();
        let is_late = self.timeout.is_some_and(|timeout| elapsed > timeout);
        match self.phase {
            // The guest still has the program's last writes to flush.
            Phase::Running if is_late => {
                self.link.send(ToGuest::Signal(Signal::Kill));
                self.timed_out = Some(Instant::now());
                None
            }
            Phase::Booting(..) | Phase::Starting if is_late || elapsed > BOOT_LIMIT => {
                self.progress = None;
                stall::report_unfinished(&vm.boot());
                if is_late {
                    Some(Ok(Ending::TimedOut))
                } else {
                    fail(anyhow!("the guest did not start in {BOOT_LIMIT:?}"))
                }
            }
            _ if is_late => Some(Ok(Ending::TimedOut)),
            _ => None,
        }
    }
}

fn fail(error: anyhow::Error) -> Verdict {
    Some(Err(Fault::Other(error)))
}

fn relay_messages(mut inbox: Inbox<ToHost>, post: mpsc::Sender<Event>) {
    thread::spawn(move || {
        loop {
            match inbox.receive() {
                // Reading goes on after the supervisor has gone, so that QEMU is never held up.
                Ok(message) => drop(post.send(Event::Guest(message))),
                // Before the inbox is dropped, so that its streams' ends are not taken for success.
                Err(error) => return drop(post.send(Event::LinkBroke(error))),
            }
        }
    });
}

fn relay_signals(post: mpsc::Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::spawn(move || {
        signals
            .forever()
            .try_for_each(|number| post.send(Event::Signal(number)))
    });
    Ok(())
}

//! The life of a VM that stays up, from QEMU's start to its end.

use std::convert::Infallible;
use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use nestedsgx_link::kept::{Order, Owner, Report};
use nestedsgx_link::{Link, Sgx, System};

use super::admission::Welcome;
use super::door::Door;
use super::{Claim, State};
use crate::session::stall::{self, StallWatch};
use crate::session::{
    self, Connections, Ending, Entry, Event, Fault, Listener, Outcome, POWER_OFF_TIME,
};
use crate::vm::{Linux, Machine, Vm};

/// How long the guest may take to end its programs and power off. It gives them 10 s after SIGTERM.
pub const STOP_TIME: Duration = POWER_OFF_TIME.saturating_add(Duration::from_secs(10));

type Events = session::Events<Report, Infallible>;

/// A VM to keep. It takes over SIGINT and SIGTERM, and either stops it.
pub struct Keeper {
    pub machine: Machine,
    pub linux: Linux,
    pub sgx: Sgx,
    pub owner: Owner,
    /// Whether programs run as root.
    pub root: bool,
    /// How they enter their enclaves, unless `exec` says.
    pub entry: Entry,
    pub listeners: Vec<Listener>,
    /// The limit on the boot.
    pub timeout: Option<Duration>,
    /// How long the VM stays up with no program.
    pub idle: Option<Duration>,
    pub boot_log: Option<File>,
}

impl Keeper {
    /// Boots the VM, calls `ready`, and returns when QEMU is gone.
    pub fn run(self, claim: &mut Claim, ready: impl FnOnce() -> Result<()>) -> Result<Outcome> {
        let mut launch = self.machine.launch()?;
        let (socket, files) = self.linux.add_to_stay_up(&self.machine, &mut launch)?;
        let system = self.linux.into_system(Some(self.sgx));
        let (link, events) = Events::connect(socket)?;
        let boot = Boot {
            stalls: StallWatch::from_environment()?,
            timeout: self.timeout,
        };
        let vm = launch.start(self.boot_log)?;
        match boot.finish(&vm, &link, &events, &system, &self.owner) {
            Ok(None) => {}
            Ok(Some(ending)) => return session::conclude(vm, Ok(ending), None),
            Err(fault) => return fail(vm, fault),
        }

        let connections = Connections::default();
        for listener in self.listeners {
            let connect = |stream, port| Order::Connect { stream, port };
            connections.serve(listener, link.clone(), connect);
        }
        let welcome = Welcome {
            system,
            root: self.root,
            entry: self.entry,
        };
        let socket = claim.socket.try_clone()?;
        let door = Door::open(socket, link.clone(), connections, files, welcome);
        claim.set_state(State::Running);
        ready()?;

        let is_idle = || self.idle.is_some_and(|idle| door.close_if_idle(idle));
        let result = stay_up(&events, || {
            is_idle() || door.is_closed() || !claim.is_reachable()
        });
        door.close();
        claim.set_state(State::Stopping);
        if let Err(fault) = result {
            return fail(vm, fault);
        }
        link.send(Order::Stop);
        session::conclude(vm, Ok(Ending::POWERED_OFF), Some(STOP_TIME))
    }
}

fn fail(vm: Vm, fault: Fault) -> Result<Outcome> {
    let patience = matches!(fault, Fault::Vanished).then_some(POWER_OFF_TIME);
    session::conclude(vm, Err(fault), patience)
}

/// Returns when a signal comes, or `is_over` says so.
fn stay_up(events: &Events, is_over: impl Fn() -> bool) -> Result<(), Fault> {
    while !is_over() {
        match events.next_within(Duration::from_secs(1)) {
            Some(Event::Signal(_)) => break,
            Some(Event::LinkBroke(fault)) => return Err(fault),
            Some(Event::Guest(report)) => {
                return Err(Fault::Other(anyhow!(
                    "the guest said {report:?} out of turn"
                )));
            }
            None => {}
        }
    }
    Ok(())
}

struct Boot {
    stalls: StallWatch,
    timeout: Option<Duration>,
}

impl Boot {
    /// Returns `None` when the guest takes programs.
    fn finish(
        mut self,
        vm: &Vm,
        link: &Link<Order>,
        events: &Events,
        system: &System,
        owner: &Owner,
    ) -> Result<Option<Ending>, Fault> {
        let began = Instant::now();
        loop {
            match events.next() {
                Some(Event::Guest(Report::Booted)) => link.send(Order::Prepare {
                    system: system.clone().into(),
                    owner: owner.clone(),
                    now: SystemTime::now(),
                }),
                Some(Event::Guest(Report::Prepared)) => return Ok(None),
                Some(Event::Guest(Report::Failed(reason))) => return Err(Fault::said(&reason)),
                Some(Event::Signal(number)) => return Ok(Some(Ending::Signalled(number as u8))),
                Some(Event::LinkBroke(fault)) => return Err(fault),
                None => {}
            }
            let boot = vm.boot();
            if let Some(result) = stall::overdue(began.elapsed(), self.timeout) {
                stall::report_unfinished(&boot);
                return result.map(Some);
            } else if self.stalls.is_due(&boot) {
                stall::report_slow(&boot);
            }
        }
    }
}

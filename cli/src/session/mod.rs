//! One run of one program, or of the user's own guest: from QEMU's start to its end.

mod console;
mod forward;
mod host;
mod libraries;
mod progress;
mod stall;
mod stdio;
mod supervisor;

use std::fs::File;
use std::time::Duration;

use anyhow::{Result, anyhow};
pub use console::run_on_console;
pub use forward::{Forward, Listener};
pub use host::{current_user, program, writable_folders};
pub use libraries::{Entry, use_libraries};
use nestedsgx_link::{Exit, Program, Sgx, System};
pub(crate) use stdio::is_foreground;

use self::supervisor::{Fault, Supervisor};
use crate::vm::{Finished, Linux, Machine};

/// How long QEMU may take to exit once the guest is on its way down.
const POWER_OFF_TIME: Duration = Duration::from_secs(20);

/// A program and the VM to run it in. It takes over the process's standard streams, SIGINT and
/// SIGTERM, so a process runs one session.
pub struct Session {
    /// The VM.
    pub machine: Machine,
    /// Its kernel and devices.
    pub linux: Linux,
    /// The driver and what goes with it, which only a machine without the monitor lacks.
    pub sgx: Option<Sgx>,
    /// What to run.
    pub program: Program,
    /// The forwarded ports.
    pub listeners: Vec<Listener>,
    /// The limit on the whole session.
    pub timeout: Option<Duration>,
    /// Where to copy the VM's log.
    pub boot_log: Option<File>,
}

/// How a session went.
pub struct Outcome {
    /// How the program ended, or why the VM failed it.
    pub ending: Result<Ending>,
    /// The emulator's counters as JSON, unless QEMU had to be killed.
    pub stats: Option<String>,
}

/// The ends of a session that are no fault of the VM.
#[derive(Clone, Debug)]
pub enum Ending {
    /// The program ended.
    Exited(Exit),
    /// The time ran out.
    TimedOut,
    /// The signal with this number came when there was no program to take it.
    Signalled(u8),
}

impl Session {
    /// Boots the VM and runs the program. QEMU is gone when this returns.
    ///
    /// # Errors
    /// If the VM could not be started. Later failures are in [`Outcome::ending`].
    pub fn run(self) -> Result<Outcome> {
        let mut launch = self.machine.launch()?;
        let socket = self.linux.add_to(&self.machine, &mut launch)?;
        let system = System {
            hostname: host::name(),
            writable: self.linux.writable.into_iter().map(Into::into).collect(),
            sgx: self.sgx,
            network: self.linux.network,
            sev_guest: self.linux.sev_guest,
            certificates: self.linux.certificates,
        };
        let supervisor =
            Supervisor::new(socket, system, self.program, self.listeners, self.timeout)?;

        let vm = launch.start(self.boot_log)?;
        let (result, going_down) = supervisor.run(&vm);
        let finished = vm.finish(if going_down {
            POWER_OFF_TIME
        } else {
            Duration::ZERO
        })?;

        let ending = match (result, finished.log.failure()) {
            (Ok(Ending::Exited(_)), Some(failure)) if finished.log.stopped().is_some() => {
                Err(anyhow!(failure))
            }
            (Ok(ending), _) => Ok(ending),
            (Err(Fault::Vanished), Some(failure)) => Err(anyhow!(failure)),
            (Err(Fault::Vanished), None) => Err(anyhow!(explain_silent_end(&finished))),
            (Err(Fault::Other(error)), _) => Err(error),
        };
        Ok(Outcome {
            ending,
            stats: finished.log.stats().map(str::to_owned),
        })
    }
}

fn explain_silent_end(Finished { status, log }: &Finished) -> String {
    match status {
        Some(status) if !status.success() => {
            let complaint = log.qemu.iter().find(|line| !line.contains("warning:"));
            format!(
                "QEMU failed: {}",
                complaint.cloned().unwrap_or_else(|| status.to_string())
            )
        }
        _ => "the VM went down before the program ended; --boot-log may show why".to_owned(),
    }
}

//! The life of the user's own guest under `start`: from its first launch, through its reboots, to
//! its end.

use std::fs::File;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::{Claim, State};
use crate::session::stall::{self, BOOT_LIMIT};
use crate::session::{self, Ending, Outcome, POWER_OFF_TIME, TICK};
use crate::vm::{Appliance, Cause, Control, Finished, Vm, Wiring};

/// A guest says that it is ready by writing anything to the virtio port of this name.
const READY_PORT: &str = "io.nestedsgx.ready";

/// A guest to keep. It takes over SIGINT, SIGTERM and SIGHUP, and each presses the power button.
pub struct ApplianceKeeper {
    pub appliance: Appliance,
    /// Whether the guest will say when it is ready. If not, it counts as ready at once.
    pub reports_ready: bool,
    /// The limit on the first boot.
    pub timeout: Option<Duration>,
    /// How long the guest may take to answer the power button.
    pub stop_timeout: Duration,
    pub boot_log: Option<File>,
}

/// What has ended one launch.
enum Turn {
    /// QEMU has exited.
    Guest,
    /// The VM is to stop, because of this signal or as if it had come.
    Stop(u8),
    /// The first boot has taken too long.
    Late(Result<Ending>),
}

impl ApplianceKeeper {
    /// Launches the VM, calls `ready` once, and returns when QEMU is gone for good.
    pub fn run(self, claim: &mut Claim, ready: impl FnOnce() -> Result<()>) -> Result<Outcome> {
        let mut signals = session::catch_stop_signals()?;
        let (began, mut ready) = (Instant::now(), Some(ready));
        loop {
            let mut launch = self.appliance.launch(Wiring::Captured)?;
            let port = launch.named_port(READY_PORT)?;
            let mut control = Control::add_to(&mut launch)?;
            let mut vm = launch.start(self.boot_log.as_ref().map(File::try_clone).transpose()?)?;

            let turn = self.watch(&mut vm, &port, claim, &mut ready, &mut signals, began)?;
            let has_run = claim.has_run();
            let has_obeyed = matches!(turn, Turn::Stop(_)) && {
                claim.change_state(State::Stopping);
                session::shut_down(&mut vm, &mut control, self.stop_timeout, &mut signals)?
            };
            vm.terminate()?;
            let finished = vm.finish(POWER_OFF_TIME)?;
            let ending = match (turn, departure(&finished, control.cause())) {
                (Turn::Late(ending), _) => ending,
                (Turn::Stop(_), _) if !has_obeyed => Err(session::power_was_cut(self.stop_timeout)),
                (Turn::Stop(signal), _) if !has_run => Ok(Ending::Signalled(signal)),
                (_, Err(crash)) => Err(crash),
                (Turn::Stop(_), Ok(_)) => Ok(Ending::POWERED_OFF),
                (Turn::Guest, Ok(Cause::Reset)) => {
                    claim.change_state(State::Restarting);
                    continue;
                }
                (Turn::Guest, Ok(_)) if !has_run => {
                    Err(anyhow!("the guest powered off before it was ready"))
                }
                (Turn::Guest, Ok(_)) => {
                    claim.note_power_off();
                    Ok(Ending::POWERED_OFF)
                }
            };
            let stats = finished.log.stats().map(str::to_owned);
            return Ok(Outcome { ending, stats });
        }
    }

    fn watch(
        &self,
        vm: &mut Vm,
        port: &UnixStream,
        claim: &mut Claim,
        ready: &mut Option<impl FnOnce() -> Result<()>>,
        signals: &mut Signals,
        began: Instant,
    ) -> Result<Turn> {
        port.set_nonblocking(true)?;
        let mut is_ready = false;
        loop {
            thread::sleep(TICK);
            // This comes first, so that the last words of a guest that has ended are read.
            let has_ended = vm.has_ended()?;
            // What else a guest writes is dropped, so that it never waits for us.
            let has_spoken = matches!(Read::read(&mut &*port, &mut [0; 4096]), Ok(1..));
            if let Some(signal) = signals.pending().next() {
                return Ok(Turn::Stop(signal as u8));
            } else if !claim.is_reachable() {
                return Ok(Turn::Stop(SIGTERM as u8));
            } else if !is_ready && (has_spoken || !self.reports_ready) {
                is_ready = true;
                claim.set_state(State::Running);
                ready.take().map_or(Ok(()), |ready| ready())?;
            } else if has_ended {
                return Ok(Turn::Guest);
            } else if ready.is_some() && began.elapsed() > self.timeout.unwrap_or(BOOT_LIMIT) {
                stall::report_unready(&vm.boot());
                let error =
                    || anyhow!("the guest was not ready in {BOOT_LIMIT:?}; raise --timeout");
                return Ok(Turn::Late(
                    self.timeout.map(|_| Ending::TimedOut).ok_or_else(error),
                ));
            }
        }
    }
}

/// How the guest has ended the VM, or its crash.
fn departure(finished: &Finished, cause: Cause) -> Result<Cause> {
    session::judge(finished)?;
    match cause {
        Cause::Reset if !finished.log.ends_in_order() => {
            bail!("the guest reset its machine without shutting down; --boot-log may show why")
        }
        Cause::Other => bail!("something else has ended QEMU"),
        Cause::PowerOff | Cause::Reset => Ok(cause),
    }
}

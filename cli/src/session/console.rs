//! A guest that speaks to the user alone, through its serial console.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::stall::{self, StallWatch};
use super::{Ending, Outcome, POWER_OFF_TIME, explain_silent_end};
use crate::report::report;
use crate::vm::{Control, Finished, Launch, Step, Vm};

/// How long a guest has to answer its power button. systemd gives a service 90 s to stop.
pub(crate) const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

/// Runs the VM until it powers off or restarts, a signal comes, or the time is up.
pub fn run_on_console(
    launch: Launch,
    timeout: Option<Duration>,
    boot_log: Option<File>,
) -> Result<Outcome> {
    run_on_console_with(launch, timeout, DEFAULT_STOP_TIMEOUT, boot_log)
}

/// Like [`run_on_console`]. After SIGTERM, the guest has `stop_timeout` to power off.
pub(crate) fn run_on_console_with(
    mut launch: Launch,
    timeout: Option<Duration>,
    stop_timeout: Duration,
    boot_log: Option<File>,
) -> Result<Outcome> {
    let mut control = Control::add_to(&mut launch)?;
    let mut stalls = StallWatch::from_environment()?;
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot catch signals")?;
    if io::stdin().is_terminal() {
        let _ = writeln!(io::stderr(), "nestedsgx: Ctrl-A X cuts the guest's power");
    }
    let began = Instant::now();
    let mut vm = launch.start(boot_log)?;
    let cut_short = loop {
        // A signal to the whole process group ends QEMU too, so it is looked for afterwards.
        let has_ended = vm.has_ended()?;
        // Once the guest speaks, the user sees how far it gets, and its silence may be a prompt.
        let unheard = Some(vm.boot()).filter(|boot| boot.step <= Step::Monitor);
        if let Some(number) = signals.pending().next() {
            let left = timeout.map_or(Duration::MAX, |all| all.saturating_sub(began.elapsed()));
            let patience = stop_timeout.min(left);
            if number == SIGTERM && !shut_down(&mut vm, &mut control, patience, &mut signals)? {
                report(power_was_cut(patience));
            }
            break Some(Ending::Signalled(number as u8));
        } else if has_ended {
            break None;
        } else if timeout.is_some_and(|timeout| began.elapsed() > timeout) {
            unheard.iter().for_each(stall::report_unheard);
            break Some(Ending::TimedOut);
        } else if let Some(boot) = unheard.filter(|boot| stalls.is_due(boot)) {
            stall::report_unheard(&boot);
        }
        thread::sleep(POLL);
    };
    vm.terminate()?;
    let finished = vm.finish(POWER_OFF_TIME)?;
    Ok(Outcome {
        ending: cut_short.map_or_else(|| judge(&finished), Ok),
        stats: finished.log.stats().map(str::to_owned),
    })
}

/// Presses the power button until QEMU exits, `patience` runs out or SIGINT comes. Returns whether
/// QEMU has exited.
pub(crate) fn shut_down(
    vm: &mut Vm,
    control: &mut Control,
    patience: Duration,
    signals: &mut Signals,
) -> Result<bool> {
    let began = Instant::now();
    while !vm.has_ended()? {
        if began.elapsed() > patience || signals.pending().any(|signal| signal == SIGINT) {
            return Ok(false);
        }
        control.press_power_button();
        thread::sleep(POLL);
    }
    Ok(true)
}

pub(crate) fn power_was_cut(patience: Duration) -> anyhow::Error {
    anyhow!("the guest's power was cut before it had powered off; it had up to {patience:.0?}")
}

/// Whether a guest that has ended by itself has crashed.
pub(crate) fn judge(finished: &Finished) -> Result<Ending> {
    let Finished { status, log } = finished;
    // The console may have shown the words of a panic that was not its own.
    let is_believed = log.stopped().is_some() || !log.ends_in_order();
    if let Some(failure) = log.failure().filter(|_| is_believed) {
        Err(anyhow!(failure))
    } else if status.is_some_and(|status| status.success()) {
        Ok(Ending::POWERED_OFF)
    } else {
        Err(anyhow!(explain_silent_end(finished)))
    }
}

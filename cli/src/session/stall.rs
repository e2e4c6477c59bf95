//! Telling the user of a boot that seems to be stuck.

use std::env;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{Ending, Fault};
use crate::seconds;
use crate::vm::{Boot, Step};

const VARIABLE: &str = "NESTEDSGX_STALL_NOTICE";
/// On an idle machine the longest step takes a few seconds.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
/// Far longer than any boot that is going to succeed, even on a crowded machine.
pub const BOOT_LIMIT: Duration = Duration::from_secs(600);

/// Gives one notice for each step of a boot that takes too long. It never ends the boot, which
/// on a crowded machine may only be slow.
pub struct StallWatch {
    patience: Duration,
    noticed: Option<Step>,
}

impl StallWatch {
    pub fn from_environment() -> Result<Self> {
        let patience = match env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
            None => DEFAULT_PATIENCE,
            Some(value) => seconds::parse(&value.to_string_lossy())
                .map_err(|why| anyhow!("{VARIABLE} is {value:?}; {why}"))?,
        };
        Ok(Self {
            patience,
            noticed: None,
        })
    }

    /// Whether a notice is due, which it then is no longer.
    pub fn is_due(&mut self, boot: &Boot) -> bool {
        boot.since.elapsed() >= self.patience && self.noticed.replace(boot.step) != Some(boot.step)
    }
}

/// How a boot ends that has taken `elapsed`, unless it may go on.
pub fn overdue(elapsed: Duration, timeout: Option<Duration>) -> Option<Result<Ending, Fault>> {
    if timeout.is_some_and(|timeout| elapsed > timeout) {
        return Some(Ok(Ending::TimedOut));
    }
    let error = || Fault::Other(anyhow!("the guest did not start in {BOOT_LIMIT:?}"));
    (elapsed > BOOT_LIMIT).then(|| Err(error()))
}

/// Tells the user of a boot that `run` goes on waiting for.
pub fn report_slow(boot: &Boot) {
    let mut text = describe("the boot may be stuck", boot);
    text += "nestedsgx: still waiting\n";
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Tells the user of a boot that `run` is about to end.
pub fn report_unfinished(boot: &Boot) {
    let _ = io::stderr().write_all(describe("the boot did not finish", boot).as_bytes());
}

/// Tells the user that their own guest has said nothing. It may be up, and only quiet.
pub fn report_unheard(boot: &Boot) {
    let text = describe("the guest has written no line to its console", boot);
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Tells the user that their own guest has not reported that it is ready.
pub fn report_unready(boot: &Boot) {
    let mut text = describe("the guest has not said that it is ready", boot);
    text += "nestedsgx: a guest without the package nestedsgx-guest needs --no-wait\n";
    let _ = io::stderr().write_all(text.as_bytes());
}

fn describe(verdict: &str, boot: &Boot) -> String {
    let (step, seconds) = (boot.step.describe(), boot.since.elapsed().as_secs());
    let mut text =
        format!("nestedsgx: {verdict}; its last step was {seconds} s ago, when {step}\n");
    text += match boot.last_lines.is_empty() {
        true => "nestedsgx: the boot log is empty\n",
        false => "nestedsgx: the boot log ends with:\n",
    };
    for line in &boot.last_lines {
        text += &format!("    {line}\n");
    }
    if boot.step >= Step::Linux {
        text += "nestedsgx: with --kernel-arg loglevel=7, Linux logs more\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn boot(step: Step, lines: &[&str]) -> Boot {
        Boot {
            step,
            since: Instant::now(),
            last_lines: lines.iter().map(|&line| line.to_owned()).collect(),
        }
    }

    #[test]
    fn each_slow_step_gets_one_notice() {
        let watch = |patience| StallWatch {
            patience,
            noticed: None,
        };
        let steps = [Step::Qemu, Step::Qemu, Step::Linux, Step::Linux];
        let notices = |mut watch: StallWatch| steps.map(|step| watch.is_due(&boot(step, &[])));
        assert_eq!(notices(watch(Duration::ZERO)), [true, false, true, false]);
        assert_eq!(notices(watch(Duration::MAX)), [false; 4]);
    }

    #[test]
    fn only_a_boot_that_has_reached_linux_gets_advice_on_linux() {
        let after_the_first_line = |boot| {
            let text = describe("stuck", &boot);
            text.split_once('\n').unwrap().1.to_owned()
        };
        assert_eq!(
            after_the_first_line(boot(Step::Qemu, &[])),
            "nestedsgx: the boot log is empty\n"
        );
        assert_eq!(
            after_the_first_line(boot(Step::Linux, &["a", "b"])),
            "nestedsgx: the boot log ends with:\n    a\n    b\n\
             nestedsgx: with --kernel-arg loglevel=7, Linux logs more\n"
        );
    }
}

//! How far a VM's boot has got, going by its log.

use std::collections::VecDeque;
use std::time::Instant;

use nestedsgx_link::INIT_PREFIX;

/// How many of the log's last lines a [`Boot`] keeps, and how many characters of each.
const LAST_LINES: usize = 20;
const LINE_WIDTH: usize = 200;

/// The steps of a boot that show on the console, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Qemu,
    /// OVMF comes next, and says nothing unless it boots a disk.
    Monitor,
    /// OVMF, a boot loader or the user's own guest has printed a line.
    Output,
    Linux,
    Init,
}

impl Step {
    fn shown_by(line: &str) -> Self {
        match line {
            "" => Self::Qemu,
            _ if line.starts_with("svsm: ") => Self::Monitor,
            _ if line.contains(INIT_PREFIX) => Self::Init,
            _ if line.contains("EFI stub: ") => Self::Linux,
            _ => Self::Output,
        }
    }

    /// What has happened at this step, as a clause.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Qemu => "QEMU started",
            Self::Monitor => "the monitor started",
            Self::Output => "the guest first wrote to its console",
            Self::Linux => "OVMF started Linux",
            Self::Init => "Linux started init",
        }
    }
}

/// The state of a boot.
#[derive(Clone, Debug)]
pub struct Boot {
    /// The furthest step so far.
    pub step: Step,
    /// When that step was reached.
    pub since: Instant,
    /// The end of the boot log, without its empty lines.
    pub last_lines: VecDeque<String>,
}

impl Boot {
    pub(super) fn new() -> Self {
        Self {
            step: Step::Qemu,
            since: Instant::now(),
            last_lines: VecDeque::new(),
        }
    }

    /// Takes in a line of the console.
    pub(super) fn advance(&mut self, line: &str) {
        let step = Step::shown_by(line);
        if step > self.step {
            (self.step, self.since) = (step, Instant::now());
        }
    }

    /// Takes in a line of the boot log, from any source.
    pub(super) fn remember(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        if self.last_lines.len() == LAST_LINES {
            self.last_lines.pop_front();
        }
        (self.last_lines).push_back(line.chars().take(LINE_WIDTH).collect());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_step_is_reached_by_its_line_and_none_is_taken_back() {
        let mut boot = Boot::new();
        for (line, step) in [
            ("", Step::Qemu),
            ("svsm: NestedSGX 0.1.0, vCPUs: 2", Step::Monitor),
            ("", Step::Monitor),
            ("BdsDxe: starting Boot0001", Step::Output),
            ("EFI stub: Loaded initrd", Step::Linux),
            ("[   23.1] rcu: INFO: detected stalls", Step::Linux),
            ("nestedsgx-init: loading modules", Step::Init),
            ("svsm: late", Step::Init),
        ] {
            boot.since -= Duration::from_secs(1);
            let before = boot.clone();
            boot.advance(line);
            assert_eq!(boot.step, step, "{line}");
            assert_eq!(boot.since > before.since, step > before.step, "{line}");
        }
    }

    #[test]
    fn only_the_starts_of_the_last_lines_are_kept() {
        let mut boot = Boot::new();
        for number in 0..100 {
            boot.remember(&format!("{number} {}", "é".repeat(1000)));
            boot.remember("");
        }
        let expected = (80..100).map(|number| format!("{number} {}", "é".repeat(197)));
        assert_eq!(boot.last_lines, Vec::from_iter(expected));
    }
}

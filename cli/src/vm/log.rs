//! What a VM prints besides its program's output, and what that says about its end.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Mutex, MutexGuard};

use nestedsgx_link::INIT_FATAL;

use super::Boot;

/// A guest can print without end, so only the last lines of each source are kept.
const MAX_LINES: usize = 4096;
/// Longer lines are split.
const MAX_LINE: u64 = 4096;

/// Where a line comes from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Console,
    Emulator,
    Qemu,
}

/// The last lines that a VM has printed.
#[derive(Debug, Default)]
pub struct Log {
    /// The serial console: the monitor, OVMF and Linux.
    pub console: VecDeque<String>,
    /// The emulator's own log.
    pub emulator: VecDeque<String>,
    /// QEMU's standard error.
    pub qemu: VecDeque<String>,
}

impl Log {
    /// The launch measurement that the emulator computed, in hex.
    pub fn measurement(&self) -> Option<&str> {
        self.emulator_said("measurement ")
    }

    /// The emulator's counters, as a JSON object.
    pub fn stats(&self) -> Option<&str> {
        self.emulator_said("stats ")
    }

    /// Why the emulator stopped the VM, if it did.
    pub fn stopped(&self) -> Option<&str> {
        self.emulator_said("stopped: ")
    }

    /// One line on what brought the VM down, if anything in it says that something did.
    pub fn failure(&self) -> Option<String> {
        let monitor = self.console_said("svsm: fatal: ");
        let panic = self.console_said("Kernel panic - not syncing: ");
        let causes = [
            self.stopped()
                .map(|reason| format!("the VM was stopped: {reason}")),
            monitor.map(|reason| format!("svsm: fatal: {reason}")),
            self.console_said("kernel-loader: fatal: ")
                .map(|reason| format!("the kernel cannot be started: {reason}")),
            panic.map(|reason| format!("the guest's kernel panicked: {reason}")),
            self.console_said(INIT_FATAL)
                .map(|reason| format!("the guest's init failed: {reason}")),
            panic
                .filter(|reason| reason.contains("memory"))
                .map(|_| "raise --memory".to_owned()),
        ];
        let causes: Vec<_> = causes.into_iter().flatten().collect();
        (!causes.is_empty()).then(|| causes.join("; "))
    }

    /// Whether the console ends as it does when Linux powers off or restarts in good order.
    pub fn ends_in_order(&self) -> bool {
        let mut last = self
            .console
            .iter()
            .rev()
            .filter(|line| !line.is_empty())
            .take(2);
        last.any(|line| line.contains("reboot: "))
    }

    fn emulator_said(&self, prefix: &str) -> Option<&str> {
        self.emulator
            .iter()
            .rev()
            .find_map(|line| line.strip_prefix(prefix))
    }

    fn console_said(&self, marker: &str) -> Option<&str> {
        self.console
            .iter()
            .rev()
            .find_map(|line| Some(line.split_once(marker)?.1))
    }
}

/// Gathers a VM's sources into a [`Log`], and into a [`Boot`] and a file as the lines come.
pub(super) struct Recorder {
    kept: Mutex<(Log, Option<File>)>,
    /// Has a lock of its own, so that a file which takes no more bytes holds up none who ask for it.
    boot: Mutex<Boot>,
}

impl Recorder {
    pub fn new(file: Option<File>) -> Self {
        Self {
            kept: Mutex::new((Log::default(), file)),
            boot: Mutex::new(Boot::new()),
        }
    }

    /// Records `reader` to its end.
    pub fn record(&self, source: Source, reader: impl Read) {
        let mut reader = BufReader::new(reader);
        let mut bytes = Vec::new();
        while (&mut reader)
            .take(MAX_LINE)
            .read_until(b'\n', &mut bytes)
            .is_ok_and(|n| n > 0)
        {
            let line = plain_text(&String::from_utf8_lossy(&bytes));
            bytes.clear();

            let (log, file) = &mut *lock(&self.kept);
            let (lines, prefix) = match source {
                Source::Console => (&mut log.console, ""),
                Source::Emulator => (&mut log.emulator, "snp-emulator: "),
                Source::Qemu => (&mut log.qemu, ""),
            };
            let labelled = format!("{prefix}{line}");
            lock(&self.boot).remember(&labelled);
            if let Source::Console = source {
                lock(&self.boot).advance(&line);
            }
            if let Some(file) = file {
                // A full disk is no reason to stop the VM.
                let _ = file.write_all((labelled + "\n").as_bytes());
            }
            if lines.len() == MAX_LINES {
                lines.pop_front();
            }
            lines.push_back(line);
        }
    }

    pub fn boot(&self) -> Boot {
        lock(&self.boot).clone()
    }

    pub fn take(&self) -> Log {
        std::mem::take(&mut lock(&self.kept).0)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock panics")
}

/// Drops control characters, and the sequences with which OVMF clears its screen. The line may end
/// up on the user's terminal, which the guest is not to drive.
fn plain_text(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next();
    let rest = pieces.filter_map(|piece| Some(piece.split_once(|c| matches!(c, '@'..='~'))?.1));
    first
        .into_iter()
        .chain(rest)
        .flat_map(str::chars)
        .filter(|c| !c.is_control())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(console: &str, emulator: &str) -> Log {
        let recorder = Recorder::new(None);
        recorder.record(Source::Console, console.as_bytes());
        recorder.record(Source::Emulator, emulator.as_bytes());
        recorder.take()
    }

    #[test]
    fn a_stop_comes_with_the_monitors_last_words() {
        let log = log(
            "svsm: fatal: a\r\n\x1bcsvsm: fatal: b\r\n",
            "stopped: asked\nstats {}\n",
        );
        assert_eq!(
            log.failure().unwrap(),
            "the VM was stopped: asked; svsm: fatal: b"
        );
        assert_eq!(log.stats(), Some("{}"));
    }

    #[test]
    fn the_console_cannot_speak_for_the_emulator() {
        let log = log(
            "stopped: no\nstats {}\nmeasurement 00\n",
            "measurement ab\n",
        );
        assert_eq!(
            (log.failure(), log.stats(), log.measurement()),
            (None, None, Some("ab"))
        );
    }

    #[test]
    fn a_panic_for_lack_of_memory_says_what_to_do() {
        let log = log(
            "[ 9.1] Kernel panic - not syncing: System is deadlocked on memory\n",
            "",
        );
        assert_eq!(
            log.failure().unwrap(),
            "the guest's kernel panicked: System is deadlocked on memory; raise --memory"
        );
    }

    #[test]
    fn a_panic_is_no_orderly_end() {
        let panic = "Kernel panic - not syncing: no init\nKernel Offset: disabled\n";
        assert!(!log(&format!("reboot: Power down\n{panic}"), "").ends_in_order());
        assert!(log(&format!("{panic}[ 9.1] reboot: Power down\n\n"), "").ends_in_order());
    }

    #[test]
    fn terminal_controls_are_dropped() {
        assert_eq!(
            plain_text("\x1b[2J\x1b[001;001H[ 1.0] a\x07b\x1b[0m\r\n"),
            "[ 1.0] ab"
        );
    }

    #[test]
    fn endless_output_takes_bounded_memory() {
        let log = log(
            &"x\n".repeat(2 * MAX_LINES),
            &"x".repeat(2 * MAX_LINE as usize),
        );
        assert_eq!((log.console.len(), log.emulator.len()), (MAX_LINES, 2));
    }
}

//! The explanations of the driver and of the OOM killer. They are in the kernel's log, which the program may not read.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

pub const MAX_LINES: usize = 10;
const EXPECT_RESIDENT: &str = "/sys/module/nestedsgx/parameters/expect_resident";
/// A loader finds in CPUID that SGX2 is missing, and may give up before the driver can say so.
const NO_SGX2: &str = "note: a resident launch has no SGX2 (EDMM). If an enclave needs it, \
    Intel's loader says \"Invalid enclave metadata\", and a heap cannot grow";

/// The kernel's log, from some record on. It is empty if it cannot be read.
pub struct Log(Option<File>);

impl Log {
    /// All that the kernel has kept.
    pub fn whole() -> Self {
        let mut options = File::options();
        let options = options.read(true).custom_flags(libc::O_NONBLOCK);
        Self(options.open("/dev/kmsg").ok())
    }

    /// What the kernel logs from now on.
    pub fn from_now() -> Self {
        let Self(log) = Self::whole();
        Self(log.filter(|mut log| log.seek(SeekFrom::End(0)).is_ok()))
    }

    /// Reads it to its end.
    pub fn read(self) -> Records {
        let (mut records, mut record) = (Vec::new(), [0; 8192]);
        while let Some(mut log) = self.0.as_ref() {
            match log.read(&mut record) {
                Ok(size @ 1..) => records.push(record[..size].to_vec()),
                // Older records have been overwritten.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        Records(records)
    }
}

/// What a [`Log`] held.
pub struct Records(Vec<Vec<u8>>);

impl Records {
    /// The last lines that the driver has logged at level notice, or else a likely cause.
    pub fn explain_failure(&self) -> Vec<String> {
        let lines = Vec::from_iter(self.0.iter().filter_map(|record| notice(record)));
        if lines.is_empty() && fs::read(EXPECT_RESIDENT).is_ok_and(|value| value == b"Y\n") {
            return vec![NO_SGX2.into()];
        }
        let last = &lines[lines.len().saturating_sub(MAX_LINES)..];
        last.iter().copied().map(str::to_owned).collect()
    }

    /// A module's last error, which says why it has refused.
    pub fn last_error(&self, module: &str) -> Option<String> {
        let mut records = self.0.iter().rev();
        (records.find_map(|record| line_of(module, record, "3,"))).map(str::to_owned)
    }

    /// A sentence for each process that a control group's limit has killed. The lines are those of
    /// Linux's `mm/oom_kill.c`, whose rate limit may drop the one that names the group.
    pub fn kills_by_groups(&self) -> Vec<String> {
        let (mut kills, mut group) = (Vec::new(), None);
        for record in &self.0 {
            if let Some(summary) = line(record, "6,").filter(|text| text.starts_with("oom-kill:")) {
                group = between(summary, ",oom_memcg=", ",task_memcg=");
            }
            let kill = line(record, "3,")
                .and_then(|text| text.strip_prefix("Memory cgroup out of memory: "));
            if let Some(process) = kill.and_then(|text| between(text, "Killed ", " total-vm:")) {
                let whose = group.take().map_or("a control group".into(), |path| {
                    format!("the control group {path}")
                });
                kills.push(format!(
                    "the memory limit of {whose} killed {process}; raise its memory.max"
                ));
            }
        }
        kills
    }
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

fn notice(record: &[u8]) -> Option<&str> {
    // The driver's notices begin with `COMM[PID]: `. Linux's own about the module do not.
    line_of("nestedsgx", record, "5,").filter(|text| text.contains("]: "))
}

fn line_of<'a>(module: &str, record: &'a [u8], level: &str) -> Option<&'a str> {
    line(record, level)?
        .strip_prefix(module)?
        .strip_prefix(": ")
}

/// A record is `LEVEL,SEQUENCE,TIME,FLAGS;TEXT`. The kernel has escaped all but printable ASCII.
fn line<'a>(record: &'a [u8], level: &str) -> Option<&'a str> {
    let line = str::from_utf8(record).ok()?.lines().next()?;
    Some(line.strip_prefix(level)?.split_once(';')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drivers_notices_count() {
        let record = b"5,700,123,-;nestedsgx: app[9]: EINIT refused; see why\n KEY=value\n";
        assert_eq!(notice(record), Some("app[9]: EINIT refused; see why"));
        assert_eq!(notice(b"6,701,124,-;nestedsgx: monitor 0.1.0\n"), None);
        assert_eq!(notice(b"5,702,125,-;audit: nestedsgx: x\n"), None);
        let unsigned = b"5,703,126,-;nestedsgx: module verification failed: tainting kernel\n";
        assert_eq!(notice(unsigned), None);
    }
}

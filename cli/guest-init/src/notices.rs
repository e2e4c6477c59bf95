//! The driver's explanations. They are in the kernel's log, which the program may not read.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

const MAX_LINES: usize = 10;

/// The last lines that the driver has logged at level notice.
pub fn latest() -> Vec<String> {
    last_lines(notice)
}

/// The driver's last error, which says why it has refused to load.
pub fn last_error() -> Option<String> {
    last_lines(|record| drivers_line(record, "3,")).pop()
}

fn last_lines(select: fn(&[u8]) -> Option<&str>) -> Vec<String> {
    let mut options = File::options();
    let options = options.read(true).custom_flags(libc::O_NONBLOCK);
    let Ok(mut log) = options.open("/dev/kmsg") else {
        return Vec::new();
    };
    let (mut lines, mut record) = (Vec::new(), [0; 8192]);
    loop {
        match log.read(&mut record) {
            Ok(size @ 1..) => lines.extend(select(&record[..size]).map(str::to_owned)),
            // Older records have been overwritten.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            _ => return lines.split_off(lines.len().saturating_sub(MAX_LINES)),
        }
    }
}

fn notice(record: &[u8]) -> Option<&str> {
    // The driver's notices begin with `COMM[PID]: `. Linux's own about the module do not.
    drivers_line(record, "5,").filter(|text| text.contains("]: "))
}

/// A record is `LEVEL,SEQUENCE,TIME,FLAGS;TEXT`. The kernel has escaped all but printable ASCII.
fn drivers_line<'a>(record: &'a [u8], level: &str) -> Option<&'a str> {
    let line = str::from_utf8(record).ok()?.lines().next()?;
    let (_, text) = line.strip_prefix(level)?.split_once(';')?;
    text.strip_prefix("nestedsgx: ")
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

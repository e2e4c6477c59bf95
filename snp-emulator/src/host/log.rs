//! The emulator's log, and the end of the VM.

use core::fmt::{self, Write};

use spin::mutex::SpinMutex;
use x86_64::instructions::port::Port;

use crate::stats;

/// QEMU's `isa-debugcon`.
pub const LOG_PORT: u16 = 0xE9;
/// QEMU's `isa-debug-exit`.
pub const EXIT_PORT: u16 = 0xF4;

struct Log;

static LOG: SpinMutex<Log> = SpinMutex::new(Log);

impl Write for Log {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the port only appends to a file.
        text.bytes()
            .for_each(|byte| unsafe { Port::new(LOG_PORT).write(byte) });
        Ok(())
    }
}

/// Writes one line.
pub fn line(text: fmt::Arguments) {
    _ = writeln!(LOG.lock(), "{text}");
}

/// Writes the counters. The VM is about to end.
pub fn counters() {
    line(format_args!("stats {}", stats::Json));
}

/// Logs why the VM cannot go on, and makes QEMU exit.
pub fn stop(reason: fmt::Arguments) -> ! {
    line(format_args!("stopped: {reason}"));
    counters();
    loop {
        // SAFETY: the port ends QEMU.
        unsafe { Port::new(EXIT_PORT).write(1u8) };
        x86_64::instructions::hlt();
    }
}

/// Calls [`stop`] with a formatted reason.
#[macro_export]
macro_rules! stop {
    ($($reason:tt)*) => { $crate::host::log::stop(format_args!($($reason)*)) };
}

//! QEMU's control socket, which speaks QMP: the power button, and why a VM has ended.

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::net::SendFlags;
use serde_json::Value;

use super::Launch;

/// A guest that is still booting does not hear the button, so it is pressed again this often.
const REPEAT: Duration = Duration::from_secs(2);

pub struct Control {
    socket: UnixStream,
    last_press: Option<Instant>,
    /// Ends with the reason in QEMU's `SHUTDOWN` event.
    listener: JoinHandle<Option<String>>,
}

impl Control {
    pub fn add_to(launch: &mut Launch) -> io::Result<Self> {
        let socket = launch.socket("control")?;
        launch.option("-mon", "chardev=control,mode=control");
        let messages = BufReader::new(socket.try_clone()?).lines();
        let reason = |line: String| {
            let message: Value = serde_json::from_str(&line).ok()?;
            let reason = message["data"]["reason"].as_str()?;
            (message["event"] == "SHUTDOWN").then(|| reason.to_owned())
        };
        let control = Self {
            socket,
            last_press: None,
            listener: thread::spawn(move || messages.map_while(Result::ok).find_map(reason)),
        };
        control.execute("qmp_capabilities");
        Ok(control)
    }

    /// A QEMU that has ended or is stuck misses the command, and holds up nobody.
    fn execute(&self, command: &str) {
        let message = format!("{{\"execute\":\"{command}\"}}\n");
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = rustix::net::send(&self.socket, message.as_bytes(), flags);
    }

    /// Presses the ACPI power button, unless that has just been done.
    pub fn press_power_button(&mut self) {
        if self.last_press.is_none_or(|time| time.elapsed() > REPEAT) {
            self.last_press = Some(Instant::now());
            self.execute("system_powerdown");
        }
    }

    /// Once QEMU is gone: whether the guest, or something else, has ended the VM, and how.
    pub fn cause(self) -> Cause {
        match self.listener.join().ok().flatten().as_deref() {
            Some("guest-shutdown") => Cause::PowerOff,
            Some("guest-reset") => Cause::Reset,
            _ => Cause::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    PowerOff,
    /// A confidential VM cannot be reset, so QEMU exits instead.
    Reset,
    Other,
}

//! The files of the module `nestedsgx_lock`, in the guest.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use nestedsgx_link::{LOCK_FOLDER, LOCK_MODULE};
use nestedsgx_verifier::lock::{self, Status};
use rustix::io::Errno;

/// The monitor sees a violation only from another vCPU.
pub const ONE_VCPU: &str =
    "warning: with one vCPU, a violation of the lock hangs the VM and is not reported";

const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 5;

pub fn is_loaded() -> bool {
    Path::new(LOCK_FOLDER).exists()
}

fn read(name: &str) -> Result<String> {
    let path = Path::new(LOCK_FOLDER).join(name);
    fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))
}

/// The monitor's status, if the kernel is locked.
pub fn status() -> Result<Option<Status>> {
    if !is_loaded() {
        return Ok(None);
    }
    let status = lock::status_in(&hex::decode(read("status")?.trim())?);
    Ok(Some(status.context("the lock's status is of another version")?).filter(Status::is_locked))
}

/// Fails with all that keeps the kernel from being locked. It first waits for a module that is loading.
pub fn check() -> Result<()> {
    let start = Instant::now();
    loop {
        let obstacles = read("obstacles")?;
        let will_pass = obstacles.lines().all(|line| line.ends_with("try again"));
        match Vec::from_iter(obstacles.lines())[..] {
            [] => return Ok(()),
            _ if will_pass && start.elapsed() < PATIENCE => thread::sleep(PATIENCE / 100),
            [obstacle] => bail!("cannot lock the kernel: {obstacle}"),
            ref all => bail!("cannot lock the kernel:\n  {}", all.join("\n  ")),
        }
    }
}

pub fn lock(grace: u32) -> Result<Status> {
    for _ in 0..ATTEMPTS {
        let outcome = fs::write(Path::new(LOCK_FOLDER).join("lock"), grace.to_string());
        match outcome.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::BUSY | Errno::AGAIN) => {
                check()?;
                continue;
            }
            Some(Errno::TOOBIG) => bail!("cannot lock the kernel, which has too many modules"),
            Some(Errno::OPNOTSUPP | Errno::IO) => {
                bail!("cannot lock the kernel; `dmesg | grep {LOCK_MODULE}` says why")
            }
            Some(Errno::ALREADY) => {}
            _ => outcome.context("cannot lock the kernel")?,
        }
        return status()?.context("the monitor says that the kernel is not locked");
    }
    bail!("cannot lock the kernel, whose code keeps changing")
}

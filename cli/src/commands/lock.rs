//! `nestedsgx lock`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use nestedsgx_link::LOCK_MODULE;
use nestedsgx_verifier::lock::Status;

use crate::evidence::print;
use crate::report::report;
use crate::{lock, log, module};

pub const FAILURE: u8 = 1;

/// The time that a collector gets to fetch the record of a violation.
const GRACE_WITH_LOG: u32 = 10;
const MAX_GRACE: i64 = 3600;

/// In the guest, lock the kernel's code until the VM ends
///
/// From then on ring 0 runs only the code that it has now, and nothing can write that code. Modules,
/// kprobes, ftrace and the BPF JIT stop working, so first load all modules, and start the log. A
/// violation stops the VM.
///
/// If a precondition fails, nothing is changed and the exit status is 1.
#[derive(clap::Args)]
pub struct Args {
    /// Only check the preconditions
    #[arg(long)]
    check: bool,
    /// How long the VM runs on after a violation, so that the log can be collected [default: 10 if
    /// the log is on, or else 0]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(..=MAX_GRACE))]
    grace: Option<u32>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    if let Some(status) = lock::status()? {
        ensure!(
            args.grace.is_none_or(|grace| status.grace == grace),
            "the kernel is locked already, and keeps its grace of {} seconds",
            status.grace
        );
        print(&format!(
            "the kernel is locked already: {}\n",
            extent(&status)
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        rustix::process::geteuid().is_root(),
        "locking the kernel takes root in the guest; `run`, `start` and `exec` give that with --root"
    );
    let was_loaded = lock::is_loaded();
    if !was_loaded {
        module::load(LOCK_MODULE)?;
    }
    let outcome = check_and_lock(args);
    if !was_loaded && lock::status()?.is_none() {
        module::unload(LOCK_MODULE)?;
    }
    print(&outcome?)?;
    Ok(ExitCode::SUCCESS)
}

fn check_and_lock(args: &Args) -> Result<String> {
    lock::check()?;
    // SAFETY: The call has no preconditions.
    if unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } == 1 {
        report(lock::ONE_VCPU);
    }
    if args.check {
        return Ok("the kernel can be locked\n".into());
    }
    let usual_grace = log::Device::head_if_on().map_or(0, |_| GRACE_WITH_LOG);
    let status = lock::lock(args.grace.unwrap_or(usual_grace))?;
    Ok(format!("locked the kernel: {}\n", extent(&status)))
}

fn extent(status: &Status) -> String {
    let mebibytes = status.code_bytes.get() as f64 / f64::from(1 << 20);
    format!(
        "{mebibytes:.1} MiB of code, with {} sites that Linux may patch",
        status.sites
    )
}

//! `nestedsgx log start`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use nestedsgx_abi::log::{LOG_DENY, LOG_MAX_MEBIBYTES, LogRules};
use nestedsgx_verifier::{Hex, log};

use crate::evidence::print;
use crate::log::rules::Calls;
use crate::log::{Device, keys};
use crate::report::report;
use crate::{Size, lock};

/// The calls without which not even a collector that is connected could empty the log.
const NEEDED_TO_TALK: &str =
    "read,write,poll,ppoll,select,pselect6,futex,mmap,munmap,brk,rt_sigprocmask";
/// Those that a new connection is likely to need as well.
const NEEDED_TO_CONNECT: &str = "accept,accept4,chdir,chroot,clone,clone3,close,connect,execve,fork,ioctl,\
    mprotect,open,openat,setgid,setgroups,setresgid,setresuid,setuid,socket,socketpair,vfork";

/// In the guest, start the log. It runs until the VM ends, with this key and these rules
///
/// Every program that starts and every module that loads is stored before it runs. So is each line
/// that is written to /dev/nestedsgx-log. The records of Linux's audit rules follow in batches.
#[derive(clap::Args)]
pub struct Args {
    /// The collector's public P-384 key, in PEM or DER
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Store these system calls before they run: names or numbers, `none`, or `default` for those
    /// that load code or trace (repeatable)
    #[arg(long, value_name = "CALL,...", default_value = "default")]
    ahead: Vec<Calls>,
    /// What happens to those calls, and to new modules, while the log is full
    #[arg(long, value_name = "WHAT", default_value = "drop")]
    when_full: WhenFull,
    /// The memory that the guest gives up for records, a multiple of 2M
    #[arg(long, value_name = "SIZE", default_value_t = Size::mib(16))]
    size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum WhenFull {
    /// They run, and the log only counts them
    Drop,
    /// They fail with ENOSPC
    Deny,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let size = args.size;
    size.check_large_pages("--size", Size::mib(LOG_MAX_MEBIBYTES.into()))?;
    let key = log::key(&keys::public(&args.key)?);
    let calls = Calls::from_iter(args.ahead.iter().flat_map(|calls| calls.numbers()));
    let is_denying = args.when_full == WhenFull::Deny;
    let denied_of = |list: &str| {
        let names = Vec::from_iter(
            calls
                .names()
                .filter(|name| list.split(',').any(|it| it == name)),
        );
        (is_denying && !names.is_empty()).then(|| names.join(", "))
    };
    if let Some(needed) = denied_of(NEEDED_TO_TALK) {
        bail!("no collector could empty a full log that denies {needed}; use --when-full drop");
    }
    let rules = LogRules {
        calls: calls.0,
        flags: if is_denying { LOG_DENY } else { 0 },
        mebibytes: (size.0 >> 20) as u32,
    };

    ensure!(
        lock::status()?.is_none() || Device::head_if_on().is_some(),
        "the kernel is locked, so it takes no new hooks; start the log before `nestedsgx lock`"
    );
    let device = Device::load()?;
    device.start(&key, rules)?;
    let head = device.head()?;
    if head.capacity != size.0 {
        report(format_args!(
            "warning: the host has let the monitor take only {}",
            Size(head.capacity.get())
        ));
    }
    if let Some(needed) = denied_of(NEEDED_TO_CONNECT) {
        report(format_args!(
            "warning: a full log will deny {needed}, which can lock its collector out; keep \
             `nestedsgx log collect --every` connected"
        ));
    }
    print(&format!("started the log {}\n", Hex(head.id)))?;
    Ok(ExitCode::SUCCESS)
}

//! `nestedsgx limit`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use nestedsgx_abi::ioctl::{MAX_GROUP_DEPTH, MIN_CAP};
use nestedsgx_client::{Device, Group};
use serde_json::{Value, json};

use super::status::{PAGE_SIZE, open_device};
use crate::Size;
use crate::evidence::print;
use crate::table::table;

pub const FAILURE: u8 = 1;

const HIERARCHY: &str = "/sys/fs/cgroup";
/// In a unit with `Delegate=yes`, systemd runs `ExecStartPre=` in this subgroup.
const CONTROL_SUBGROUP: &str = ".control";

/// Inside the guest, show or set the caps and reserves of EPC that control groups have
///
/// Setting needs root. It is for the command's own group unless --group or --pid names another, so
/// a systemd unit can say: ExecStartPre=+nestedsgx limit --reserve 32M
///
/// A limit covers the groups below too, and lasts until the group is removed.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limits").multiple(true))]
pub struct Args {
    /// The most EPC that the group may take, at least 1M, or 0 for no cap
    #[arg(long, value_name = "SIZE", group = "limits", value_parser = pages)]
    cap: Option<u32>,
    /// While the group takes no more EPC than this, it loses no page to others
    #[arg(long, value_name = "SIZE", group = "limits", value_parser = pages)]
    reserve: Option<u32>,
    /// The control group, such as /system.slice/vault.service
    #[arg(long, value_name = "PATH", requires = "limits")]
    group: Option<PathBuf>,
    /// The control group of this process, such as a container's
    #[arg(long, requires = "limits", conflicts_with = "group")]
    pid: Option<u32>,
    /// Show the limits as one JSON array, with an object for each group
    #[arg(long, conflicts_with = "limits")]
    json: bool,
}

fn pages(text: &str) -> Result<u32, &'static str> {
    match text.parse()? {
        Size(bytes) if bytes.is_multiple_of(PAGE_SIZE) => {
            u32::try_from(bytes / PAGE_SIZE).or(Err("that is too large"))
        }
        _ => Err("expected a multiple of 4K with its unit, such as 32M"),
    }
}

fn size(pages: impl Into<u64>) -> Size {
    Size(pages.into() * PAGE_SIZE)
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let device = open_device("limit")?;
    if args.cap.is_none() && args.reserve.is_none() {
        print(&show(&device.groups().context(Device::PATH)?, args.json))?;
        return Ok(ExitCode::SUCCESS);
    }
    let group = (args.group.clone()).map_or_else(|| group_of(args.pid), Ok)?;
    let relative = (group.strip_prefix(HIERARCHY)).or_else(|_| group.strip_prefix("/"));
    let folder = Path::new(HIERARCHY).join(relative.unwrap_or(&group));
    let set = || {
        let folder = File::open(folder.join(".")).context(format!("cannot open {folder:?}"))?;
        (device.limit(folder.as_fd(), args.cap, args.reserve)).map_err(|it| explain(&device, it))
    };
    set().with_context(|| format!("cannot limit the control group {group:?}"))?;
    Ok(ExitCode::SUCCESS)
}

fn group_of(pid: Option<u32>) -> Result<PathBuf> {
    let path = pid.map_or("/proc/self/cgroup".into(), |pid| {
        format!("/proc/{pid}/cgroup")
    });
    let lines = fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let group = (lines.split(|&byte| byte == b'\n')).find_map(|line| line.strip_prefix(b"0::"));
    let group = group.with_context(|| format!("limits need cgroup v2, mounted on {HIERARCHY}"))?;
    let mut group = PathBuf::from(OsStr::from_bytes(group));
    if group.ends_with(CONTROL_SUBGROUP) {
        group.pop();
    }
    Ok(group)
}

fn explain(device: &Device, error: io::Error) -> anyhow::Error {
    match (error.raw_os_error(), device.status()) {
        (Some(libc::EPERM), _) => anyhow!("only root may; in a unit, put + before the command"),
        (Some(libc::EBUSY), _) => anyhow!("its enclaves are too many or too large for that cap"),
        (Some(libc::EBADF), _) => anyhow!("it is no group of cgroup v2"),
        (Some(libc::EOPNOTSUPP), _) => anyhow!(
            "limits are for groups 1 to {MAX_GROUP_DEPTH} levels below the root; name one with --group"
        ),
        (Some(libc::ERANGE), _) => {
            anyhow!(
                "a cap must be at least {}, and no less than the reserve",
                size(MIN_CAP)
            )
        }
        (Some(libc::ENOSPC), Ok(status)) => anyhow!(
            "reserves may take three quarters of a cap above them, and of the EPC, which is {}; \
             `nestedsgx limit` shows them",
            size(status.monitor.epc_pages / 4 * 3)
        ),
        _ => error.into(),
    }
}

fn show(groups: &[Group], as_json: bool) -> String {
    let limit = |pages: u64| (pages != 0).then(|| size(pages));
    if as_json {
        let describe = |Group { info, path }: &Group| {
            json!({
                "cgroup": path.to_string_lossy(),
                "cap_bytes": limit(info.cap_pages).map(|size| size.0),
                "reserve_bytes": limit(info.reserve_pages).map(|size| size.0),
                "used_bytes": size(info.epc_pages).0,
            })
        };
        return format!("{:#}\n", Value::from_iter(groups.iter().map(describe)));
    }
    let cells = |Group { info, path }: &Group| {
        let [cap, reserve, used] = [info.cap_pages, info.reserve_pages, info.epc_pages]
            .map(|pages| limit(pages).map_or("-".into(), |size| size.to_string()));
        [cap, reserve, used, path.to_string_lossy().into()]
    };
    table(
        ["CAP", "RESERVE", "USED", "CGROUP"],
        groups.iter().map(cells),
    )
}

//! `nestedsgx ps`.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nestedsgx_client::{Device, Enclave};
use nix::unistd::User;
use serde::Serialize;
use sgx_isa::AttributesFlags;

use super::status::open_device;
use crate::evidence::print;
use crate::table::table;

pub const FAILURE: u8 = 1;

/// How many hex digits of MRENCLAVE and MRSIGNER the table shows.
const DIGITS: usize = 12;

/// Inside the guest, list your enclaves or, as root, everybody's
///
/// RESIDENT and EVICTED count pages of 4 KiB. The table shortens MRENCLAVE and MRSIGNER.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON array, with an object for each enclave
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    id: u64,
    pid: Option<u32>,
    command: Option<String>,
    uid: u32,
    user: Option<String>,
    cgroup: String,
    mrenclave: Option<String>,
    mrsigner: Option<String>,
    debug: bool,
    size_bytes: u64,
    resident_pages: u64,
    evicted_pages: u64,
    epc_pages: u64,
    evictions: u64,
    entries: u64,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let enclaves = open_device("ps")?.enclaves().context(Device::PATH)?;
    let rows = enclaves.iter().map(describe);
    let heads = [
        "ID",
        "PID",
        "COMMAND",
        "USER",
        "MRENCLAVE",
        "MRSIGNER",
        "DEBUG",
        "RESIDENT",
        "EVICTED",
        "ENTRIES",
        "CGROUP",
    ];
    print(&match args.json {
        true => serde_json::to_string_pretty(&Vec::from_iter(rows))? + "\n",
        false => table(heads, rows.map(cells)),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn describe(Enclave { info, group }: &Enclave) -> Row {
    let has = |flag: AttributesFlags| info.attributes & flag.bits() != 0;
    let once_initialized = |digest| has(AttributesFlags::INIT).then(|| hex::encode(digest));
    let pid = Some(info.pid).filter(|&pid| pid != 0);
    let command = pid.and_then(|pid| fs::read(format!("/proc/{pid}/comm")).ok());
    let user = User::from_uid(info.uid.into()).ok().flatten();
    Row {
        id: info.id,
        pid,
        command: command.map(|name| String::from_utf8_lossy(name.trim_ascii_end()).into()),
        uid: info.uid,
        user: user.map(|user| user.name),
        cgroup: group.to_string_lossy().into(),
        mrenclave: once_initialized(info.mrenclave),
        mrsigner: once_initialized(info.mrsigner),
        debug: has(AttributesFlags::DEBUG),
        size_bytes: info.size,
        resident_pages: info.resident_pages,
        evicted_pages: info.evicted_pages,
        epc_pages: info.epc_pages,
        evictions: info.evictions,
        entries: info.entries,
    }
}

fn cells(row: Row) -> [String; 11] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let short = |digest: Option<String>| or_dash(digest.map(|digest| digest[..DIGITS].into()));
    [
        row.id.to_string(),
        or_dash(row.pid.map(|pid| pid.to_string())),
        or_dash(row.command),
        row.user.unwrap_or_else(|| row.uid.to_string()),
        short(row.mrenclave),
        short(row.mrsigner),
        if row.debug { "yes" } else { "no" }.into(),
        row.resident_pages.to_string(),
        row.evicted_pages.to_string(),
        row.entries.to_string(),
        row.cgroup,
    ]
}

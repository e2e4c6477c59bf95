//! The monitor's report on its services, through Linux's configfs-tsm
//! (Documentation/ABI/testing/configfs-tsm).

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nestedsgx_verifier::Nonce;

use crate::throttled;

const ENTRIES: &str = "/sys/kernel/config/tsm/report";
/// The entry that the guest of `run` and `start` keeps for a user who is not root.
const READY_ENTRY: &str = "nestedsgx";

/// Returns a report for `nonce`, and its services manifest.
pub(super) fn report_on_services(nonce: &Nonce) -> Result<(Vec<u8>, Vec<u8>)> {
    let entries = Path::new(ENTRIES);
    ensure!(
        entries.is_dir(),
        "{ENTRIES} is missing; load Linux's module sev-guest, and mount configfs"
    );
    let (ready, own) = (
        entries.join(READY_ENTRY),
        entries.join(format!("attest-boot-{}", std::process::id())),
    );
    let outcome = match fs::create_dir(&own) {
        Ok(()) => {
            let outcome = ask(&own, nonce);
            fs::remove_dir(&own).map_err(Into::into).and(outcome)
        }
        Err(_) if ready.is_dir() => ask(&ready, nonce),
        Err(error) => Err(error).context("that takes root"),
    };
    outcome.with_context(|| format!("cannot get the monitor's report from {ENTRIES}"))
}

fn ask(entry: &Path, nonce: &Nonce) -> Result<(Vec<u8>, Vec<u8>)> {
    // Two of these commands may share the ready entry.
    let turn = File::open(entry)?;
    turn.lock()?;
    fs::write(entry.join("service_provider"), "svsm")?;
    // No GUID means all services.
    fs::write(
        entry.join("service_guid"),
        "00000000-0000-0000-0000-000000000000",
    )?;
    fs::write(entry.join("inblob"), nonce)?;
    let report = throttled::retry(|| fs::read(entry.join("outblob")))?;
    Ok((report, fs::read(entry.join("manifestblob"))?))
}

//! `nestedsgx status`.

mod prometheus;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use nestedsgx_abi::call::FEATURE_RESIDENT;
use nestedsgx_client::{Device, Status};
use serde_json::{Value, json};

use crate::evidence::print;

pub const FAILURE: u8 = 1;

pub const PAGE_SIZE: u64 = 4096;

/// Inside the guest, show the monitor's version, EPC use and counters
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print metrics in Prometheus's text format, also for each user and control group
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let device = open_device("status")?;
    let status = device.status().context(Device::PATH)?;
    let (log, lock) = (crate::log::Device::head_if_on(), crate::lock::status()?);
    let mut fields = describe(&status);
    if let Some(head) = &log {
        fields["log"] = nestedsgx_verifier::log::describe(head);
    }
    if let Some(status) = &lock {
        fields["lock"] = nestedsgx_verifier::lock::describe(status);
    }
    print(&if args.prometheus {
        let enclaves = device.enclaves().context(Device::PATH)?;
        prometheus::metrics(
            &status,
            &enclaves,
            &device.groups().context(Device::PATH)?,
            log.as_ref(),
            lock.as_ref(),
        )
    } else if args.json {
        format!("{fields:#}\n")
    } else {
        table(&fields, "")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Opens the driver's device for a `subcommand` that works only in the guest.
pub fn open_device(subcommand: &str) -> Result<Device> {
    match Device::open() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "there is no {}; this command works in the guest: nestedsgx run -- nestedsgx {subcommand}",
            Device::PATH
        ),
        device => device.context(Device::PATH),
    }
}

fn describe(Status { monitor, driver }: &Status) -> Value {
    let [major, minor, patch] = monitor.version;
    json!({
        "monitor_version": format!("{major}.{minor}.{patch}"),
        "protocol_version": monitor.protocol_version,
        "ioctl_version": driver.ioctl_version,
        "vmpl": driver.vmpl,
        "resident": monitor.features & u64::from(FEATURE_RESIDENT) != 0,
        "epc": {
            "base": monitor.epc_base,
            "bytes": u64::from(monitor.epc_pages) * PAGE_SIZE,
            "pages": monitor.epc_pages,
            "free_pages": monitor.free_epc_pages,
            "resident_pages": driver.resident_pages,
            "evicted_pages": driver.evicted_pages,
        },
        "enclaves": monitor.enclaves,
        "max_enclaves": monitor.max_enclaves,
        "address_spaces": monitor.spaces,
        "max_address_spaces": monitor.max_spaces,
        "monitor": {
            "eenters": monitor.eenters,
            "eresumes": monitor.eresumes,
            "eexits": monitor.eexits,
            "tick_exits": monitor.tick_exits,
            "exception_exits": monitor.exception_exits,
            "ereports": monitor.ereports,
            "pages_added": monitor.pages_added,
            "pages_mapped": monitor.pages_mapped,
            "pages_augmented": monitor.pages_augmented,
            "pages_evicted": monitor.pages_evicted,
            "pages_loaded": monitor.pages_loaded,
        },
        "driver": {
            "ioctl_entries": driver.ioctl_entries,
            "trap_entries": driver.trap_entries,
            "monitor_calls": driver.monitor_calls,
            "epc_faults": driver.epc_faults,
            "host_faults": driver.host_faults,
            "invalidations": driver.invalidations,
            "exceptions": driver.exceptions,
            "reclaims": driver.reclaims,
            "tables_reclaimed": driver.tables_reclaimed,
            "exitless_entries": driver.exitless_entries,
            "exitless_fallbacks": driver.exitless_fallbacks,
        },
    })
}

/// The same facts as the JSON, one to a line.
fn table(object: &Value, indent: &str) -> String {
    let row = |(key, value): (&String, &Value)| {
        let label = format!("{indent}{}", key.replace('_', " "));
        match (value, value.as_u64()) {
            (Value::Object(_), _) => format!("{label}\n{}", table(value, "  ")),
            (Value::String(text), _) => format!("{label:20} {text}\n"),
            (_, Some(address)) if key == "base" => format!("{label:20} {address:#x}\n"),
            _ => format!("{label:20} {value}\n"),
        }
    };
    object.as_object().into_iter().flatten().map(row).collect()
}

//! `nestedsgx list`.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::exec::ended;
use crate::kept::{Found, Name, Record, Registry};
use crate::report::report;
use crate::session::Binding;
use crate::{Size, evidence};

pub const FAILURE: u8 = 1;

/// Show the VMs that you have started
///
/// A VM that has crashed, powered itself off or been killed is shown once, with the reason, and then forgotten.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON array, with an object for each VM
    #[arg(long)]
    json: bool,
}

struct Vm {
    name: Name,
    record: Record,
    ending: Option<String>,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let vms = gather()?;
    let text = match args.json {
        true => format!("{:#}\n", Value::from_iter(vms.iter().map(describe))),
        false => table(&vms),
    };
    evidence::print(&text)?;
    for Vm { name, ending, .. } in vms.iter().filter(|_| !args.json) {
        ending.iter().for_each(|reason| report(ended(name, reason)));
    }
    Ok(ExitCode::SUCCESS)
}

fn gather() -> Result<Vec<Vm>> {
    let (registry, mut vms) = (Registry::lock()?, Vec::new());
    for name in registry.names()? {
        let (record, ending) = match registry.find(&name)? {
            Found::Nothing => continue,
            Found::Live(entry) => (entry.record(), None),
            Found::Ended(record, reason) => (record, Some(reason)),
        };
        vms.push(Vm {
            name,
            record,
            ending,
        });
    }
    Ok(vms)
}

fn started(record: &Record) -> String {
    (Timestamp::from_second(record.started).unwrap_or_default()).to_string()
}

fn describe(vm: &Vm) -> Value {
    let record = &vm.record;
    let forward = |Binding { address, ports }| json!({ "address": address, "host": ports.host, "guest": ports.guest });
    json!({
        "name": vm.name.as_str(),
        "state": record.state,
        "pid": record.pid,
        "started": started(record),
        "cpus": record.cpus,
        "memory_bytes": record.memory_bytes,
        "epc_bytes": record.epc_bytes,
        "resident": record.resident,
        "forwards": Value::from_iter(record.bindings().map(forward)),
        "own_guest": record.own_guest,
        "ending": vm.ending,
        "crashed": vm.ending.is_some() && !record.powered_off,
    })
}

fn table(vms: &[Vm]) -> String {
    let cells = |Vm { name, record, .. }: &Vm| {
        let forwards = Vec::from_iter(record.bindings().map(|binding| binding.to_string()));
        [
            name.to_string(),
            format!("{:?}", record.state).to_lowercase(),
            record.pid.to_string(),
            started(record),
            record.cpus.to_string(),
            Size(record.memory_bytes).to_string(),
            Size(record.epc_bytes).to_string(),
            forwards.join(","),
        ]
    };
    let heads = [
        "NAME", "STATE", "PID", "STARTED", "CPUS", "MEMORY", "EPC", "FORWARDS",
    ];
    crate::table::table(heads, vms.iter().map(cells))
}

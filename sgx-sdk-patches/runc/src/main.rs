//! `nestedsgx-runc`, which a container engine runs in the place of runc.
//!
//! Intel's device plugin gives a pod `/dev/sgx_enclave`, and leaves the quote libraries to the
//! pod's image. Those are Intel's, and cannot quote here. So a container that has that device also
//! gets the mounts of our CDI file, and `/dev/nestedsgx`. Then runc takes over.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

const CDI_FILE: &str = "/etc/cdi/nestedsgx.json";
const INTELS_DEVICE: &str = "/dev/sgx_enclave";
const OUR_DEVICE: &str = "/dev/nestedsgx";

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    if let Some(bundle) = bundle(&arguments) {
        complete(&bundle.join("config.json")).context("nestedsgx-runc cannot add SGX")?;
    }
    Err(Command::new("runc").args(arguments).exec()).context("cannot run runc")
}

/// Only the subcommands of runc that make a container take a bundle.
fn bundle(arguments: &[OsString]) -> Option<PathBuf> {
    let makes = |word: &OsString| word == "create" || word == "run";
    let mut words = arguments.iter().skip_while(|word| !makes(word));
    while let Some(word) = words.next() {
        if word == "--bundle" || word == "-b" {
            return words.next().map(PathBuf::from);
        } else if let Some(path) = word.as_bytes().strip_prefix(b"--bundle=") {
            return Some(std::ffi::OsStr::from_bytes(path).into());
        }
    }
    None
}

fn read(path: &Path) -> Result<Value> {
    let read = || -> Result<Value> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    read().with_context(|| format!("cannot read {path:?}"))
}

fn complete(path: &Path) -> Result<()> {
    let mut config = read(path)?;
    let Some(intels) = find(&config["linux"]["devices"], "path", INTELS_DEVICE).cloned() else {
        return Ok(());
    };
    add_mounts(&mut config, &read(CDI_FILE.as_ref())?);
    add_device(
        &mut config,
        intels,
        fs::metadata(OUR_DEVICE).context(OUR_DEVICE)?.rdev(),
    );
    fs::write(path, config.to_string()).with_context(|| format!("cannot write {path:?}"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> Option<&'a Value> {
    items(list).find(|item| item[key] == value)
}

fn push(list: &mut Value, item: Value) {
    *list = items(list).cloned().chain([item]).collect();
}

/// What the container mounts itself stays.
fn add_mounts(config: &mut Value, cdi: &Value) {
    for mount in items(&cdi["devices"][0]["containerEdits"]["mounts"]) {
        let destination = mount["containerPath"].as_str().unwrap_or_default();
        if find(&config["mounts"], "destination", destination).is_none() {
            let (source, options) = (&mount["hostPath"], &mount["options"]);
            let mount = json!({ "destination": destination, "type": "bind", "source": source, "options": options });
            push(&mut config["mounts"], mount);
        }
    }
}

/// Our device gets the owner and the mode of Intel's.
fn add_device(config: &mut Value, mut device: Value, number: u64) {
    let linux = &mut config["linux"];
    if find(&linux["devices"], "path", OUR_DEVICE).is_some() {
        return;
    }
    let (major, minor) = (libc::major(number), libc::minor(number));
    (device["path"], device["major"], device["minor"]) =
        (OUR_DEVICE.into(), major.into(), minor.into());
    push(&mut linux["devices"], device);
    let rule =
        json!({ "allow": true, "type": "c", "major": major, "minor": minor, "access": "rw" });
    push(&mut linux["resources"]["devices"], rule);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_containers_bundle_is_found() {
        let bundle_in = |line: &str| bundle(&Vec::from_iter(line.split(' ').map(OsString::from)));
        for line in [
            "--root r create --bundle /b id",
            "run -d -b /b id",
            "create --bundle=/b id",
        ] {
            assert_eq!(bundle_in(line), Some("/b".into()), "{line}");
        }
        assert_eq!(bundle_in("exec id ls -b /b"), None);
    }

    #[test]
    fn a_container_gets_what_it_lacks_once() {
        let cdi = serde_json::from_str(include_str!("../../../packaging/guest/cdi.json")).unwrap();
        let own = json!({ "destination": "/var/run/aesmd", "source": "/own" });
        let intels = json!({ "path": INTELS_DEVICE, "major": 10, "minor": 1, "fileMode": 432 });
        let mut config = json!({ "mounts": [own], "linux": { "devices": [intels] } });
        for _ in 0..2 {
            add_mounts(&mut config, &cdi);
            add_device(&mut config, intels.clone(), libc::makedev(10, 300));
        }
        let mounts = &config["mounts"];
        assert_eq!((&mounts[0], items(mounts).count()), (&own, 13));
        let library = find(mounts, "destination", "/usr/lib64/libsgx_dcap_ql.so.1").unwrap();
        assert_eq!(
            library["source"],
            "/usr/lib/nestedsgx/sdk/libsgx_dcap_ql.so.1"
        );
        let ours = json!({ "path": OUR_DEVICE, "major": 10, "minor": 300, "fileMode": 432 });
        let rule = json!({ "allow": true, "type": "c", "major": 10, "minor": 300, "access": "rw" });
        assert_eq!(
            config["linux"],
            json!({ "devices": [intels, ours], "resources": { "devices": [rule] } })
        );
    }
}

//! Loading our modules, in the guest.

use std::ffi::CString;
use std::fs::File;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Installation;

/// The guest of `run` has the module beside the command, and any other guest has it from DKMS.
pub fn load(name: &str) -> Result<()> {
    let ours = Installation::of_this_command()?.module(name).ok();
    let ours = ours.and_then(|path| File::open(path).ok());
    if ours.is_some_and(|file| rustix::system::finit_module(file, c"", 0).is_ok()) {
        return Ok(());
    }
    let advice = format!(
        "cannot load the module {name}; it needs a guest of a current NestedSGX image, and there \
         the package nestedsgx-dkms. If it refuses, `dmesg | grep {name}` says why"
    );
    let output = Command::new("modprobe")
        .arg(name)
        .output()
        .context("modprobe")
        .context(advice.clone())?;
    ensure!(
        output.status.success(),
        "{advice}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

pub fn unload(name: &str) -> Result<()> {
    rustix::system::delete_module(&CString::new(name)?, libc::O_NONBLOCK)
        .with_context(|| format!("cannot unload the module {name}"))
}

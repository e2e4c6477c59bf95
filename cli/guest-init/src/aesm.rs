//! The service from which Gramine's and Fortanix's programs get quotes.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nestedsgx_link::Program;

use crate::files::AESM_FOLDER;
use crate::program::run_as;

/// Starts the service for `program`. Init makes the socket, so the program need not wait until
/// the service is up. Like any orphan, the service is killed when the program ends.
pub fn start(service: &OsStr, program: &Program) -> Result<()> {
    let socket = Path::new(AESM_FOLDER).join("aesm.socket");
    let certificates = (program.environment.iter()).filter(|(name, _)| name == "NESTEDSGX_CERTS");
    let start = || {
        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        let mut command = Command::new(service);
        command
            .env_clear()
            .envs(certificates.cloned())
            .current_dir(&program.directory)
            .stdin(OwnedFd::from(listener));
        run_as(&mut command, &program.user).spawn()
    };
    start().with_context(|| format!("cannot start {service:?} in the guest"))?;
    Ok(())
}

//! The service from which Gramine's and Fortanix's programs get quotes.

use std::ffi::{OsStr, OsString};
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

/// Whether one of the host's `writable` folders hides the guest's own folder for the socket.
pub fn is_hidden_by(writable: &[OsString]) -> bool {
    let hides = |folder: &OsString| folder != "/" && Path::new(AESM_FOLDER).starts_with(folder);
    writable.iter().any(hides)
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_is_never_made_in_a_folder_of_the_host() {
        let hidden =
            ["/run", "/run/aesmd", "/", "/run/user"].map(|path| is_hidden_by(&[path.into()]));
        assert_eq!(hidden, [true, true, false, false]);
    }
}

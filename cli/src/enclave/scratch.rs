//! A temporary folder that does not outlast the process.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A private folder. Another process removes it when this value or this process ends, so that not
/// even SIGKILL leaves it behind.
pub struct Scratch {
    path: PathBuf,
    remover: Child,
}

impl Scratch {
    /// Makes the folder in `TMPDIR`.
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("nestedsgx-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder; check TMPDIR")?;
        // In a group of its own, it is spared the terminal's signals.
        let remover = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; command -p rm -rf -- "$1""#, "sh"])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self {
            path: folder.keep(),
            remover,
        })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the remover's input first.
        let _ = self.remover.wait();
    }
}

//! One boot, in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// It is there to end a hang.
const TIMEOUT_SECONDS: &str = "3600";

pub struct Boot {
    build: PathBuf,
    folder: TempDir,
}

impl Boot {
    pub fn new(build: &Path) -> Result<Self> {
        let parent = build.join("bench");
        let folder = TempDir::new_in(&parent)
            .with_context(|| format!("cannot use {parent:?}, which `make bench` fills"))?;
        Ok(Self {
            build: build.into(),
            folder,
        })
    }

    /// Runs `script` as the guest's root, in our folder. It finds the build folder in `$BUILD`.
    pub fn command(&self, options: &[&str], script: &str) -> Command {
        let mut command = Command::new(self.build.join("bin/nestedsgx"));
        command
            .args(["run", "--root", "--timeout", TIMEOUT_SECONDS])
            .args(options)
            .args(["--", "sh", "-euc", script])
            .env("BUILD", &self.build)
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
    }

    /// A file that the script has written.
    pub fn read(&self, name: &str) -> Result<String> {
        crate::read(&self.folder.path().join(name))
    }
}

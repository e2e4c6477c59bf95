//! Writes files so that a crash leaves the old contents or the new ones, never a part.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// New contents, which lie beside their file until they are committed or dropped.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, contents: &[u8]) -> Result<Self> {
        let write = || {
            // Replace what a link points at, not the link.
            let path = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
            let existing = fs::metadata(&path).ok();
            ensure!(
                existing.as_ref().is_none_or(fs::Metadata::is_file),
                "not a regular file"
            );
            let mut file = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(path.parent().context("not a file")?)?;
            if let Some(existing) = existing {
                file.as_file().set_permissions(existing.permissions())?;
            }
            file.write_all(contents)?;
            file.as_file().sync_all()?;
            Ok(Self { file, path })
        };
        write().with_context(|| format!("cannot write {path:?}"))
    }

    pub fn commit(self) -> Result<()> {
        let Self { file, path } = self;
        let commit = || -> Result<()> {
            file.persist(&path)?;
            Ok(File::open(path.with_file_name("."))?.sync_all()?)
        };
        commit().with_context(|| format!("cannot write {path:?}"))
    }
}

/// Replaces one file.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    Draft::new(path, contents)?.commit()
}

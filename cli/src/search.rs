//! Finds the programs that NestedSGX starts on the host.

use std::env;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

/// Whether this user can run the file.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// The first program called `name` in `PATH`. Relative entries do not count, since the guest can
/// write the working directory.
pub fn host_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_absolute() && is_executable(path))
}

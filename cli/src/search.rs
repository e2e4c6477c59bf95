//! Finds the programs that NestedSGX starts on the host.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Access;

use crate::enclave::elf;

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

/// The program called `name` in the running command's folder, or else in `PATH`.
pub fn beside_this_command(name: &str) -> Result<Option<PathBuf>> {
    let command = env::current_exe().context("cannot tell where this command is")?;
    let beside = Some(command.with_file_name(name)).filter(|path| is_executable(path));
    Ok(beside.or_else(|| host_program(name)))
}

/// Whether the program with this name or path is known to be a binary, and so not a script.
pub fn is_binary(program: &Path) -> bool {
    let file = match program.components().count() {
        1 => program.to_str().and_then(host_program),
        _ => Some(program.to_owned()).filter(|path| is_executable(path)),
    };
    file.is_some_and(|file| elf::is_at(&file))
}

/// Whether `path` is a regular file whose first bytes are `magic`.
pub fn starts_with<const N: usize>(path: &Path, magic: &[u8; N]) -> bool {
    let mut start = [0; N];
    let mut read = || File::open(path)?.read_exact(&mut start);
    path.is_file() && read().is_ok() && start == *magic
}

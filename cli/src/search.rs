//! Finds the programs that NestedSGX starts on the host.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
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

/// The program called `name` in the running command's folder, or else in `PATH`.
pub fn beside_this_command(name: &str) -> Result<Option<PathBuf>> {
    let command = env::current_exe().context("cannot tell where this command is")?;
    let beside = Some(command.with_file_name(name)).filter(|path| is_executable(path));
    Ok(beside.or_else(|| host_program(name)))
}

/// Whether the program with this name or path is known to be a binary, and so not a script.
pub fn is_binary(program: &Path) -> bool {
    let magic = || {
        let file = match program.components().count() {
            1 => host_program(program.to_str()?)?,
            _ => Some(program.to_owned()).filter(|path| is_executable(path))?,
        };
        let mut magic = [0; 4];
        File::open(file).ok()?.read_exact(&mut magic).ok()?;
        Some(magic)
    };
    magic() == Some(*b"\x7fELF")
}

//! `nestedsgx new`.

use std::fs;
use std::num::NonZeroU16;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::{Installation, evidence};

pub const FAILURE: u8 = 2;

/// The template is a working project, with this name and this port.
const TEMPLATE_NAME: &str = "attested-service";
const TEMPLATE_PORT: &str = "8443";
/// Those of `nestedsgx-quote serve`.
const SERVICE_PORTS: [u16; 2] = [7340, 7341];
/// Its copy of our crates, which is taken as it is.
const VENDOR: &str = "vendor";

/// Names that Cargo refuses for a program, or that would hide a crate which the project uses.
const TAKEN: [&str; 11] = [
    "alloc",
    "anyhow",
    "build",
    "core",
    "deps",
    "examples",
    "hex",
    "incremental",
    "snp",
    "std",
    "test",
];

/// Write a Cargo project for a service in an enclave
///
/// The service has attested TLS, takes a secret from `nestedsgx provision`, and keeps its data across
/// restarts. The project needs no checkout of NestedSGX, as it gets its own copy of the crates.
#[derive(clap::Args)]
pub struct Args {
    /// The new folder, whose last part names the package
    #[arg(value_name = "NAME")]
    path: PathBuf,
    /// The port of 127.0.0.1 on which `cargo run` serves
    #[arg(long, value_name = "N", default_value = TEMPLATE_PORT)]
    port: NonZeroU16,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let path = &args.path;
    let name = package_name(path)?;
    let is_free = fs::read_dir(path).map_or_else(
        |_| path.symlink_metadata().is_err(),
        |mut entries| entries.next().is_none(),
    );
    ensure!(is_free, "{path:?} exists, and is not an empty folder");
    let template = Installation::of_this_command()?.template()?;
    let port = args.port.to_string();
    ensure!(
        !SERVICE_PORTS.contains(&args.port.get()),
        "port {port} is that of a service in the guest"
    );
    let adapt = |text: &str| (text.replace(TEMPLATE_PORT, &port)).replace(TEMPLATE_NAME, &name);

    // A failure leaves no part of a project. A folder that exists is filled, as a shell may be in it.
    let write = || -> Result<()> {
        let path = path::absolute(path)?;
        let place = match path.is_dir() {
            true => &path,
            false => path.parent().expect("the path has a name"),
        };
        fs::create_dir_all(place)?;
        let draft = tempfile::tempdir_in(place)?;
        copy(&template, draft.path(), Some(&adapt))?;
        fs::create_dir_all(&path)?;
        for entry in fs::read_dir(draft.path())?.collect::<Result<Vec<_>, _>>()? {
            fs::rename(entry.path(), path.join(entry.file_name()))?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write {path:?}"))?;
    evidence::print(&format!(
        "Wrote the package {name} to {path:?}. In that folder, `cargo test` tests it in an enclave, \
         `cargo run` serves on port {port}, and README.md says how to go on.\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn package_name(path: &Path) -> Result<String> {
    let path = path::absolute(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(is_plain)
            && name.len() <= 64,
        "{name:?} cannot name a package, which has up to 64 ASCII letters, digits, hyphens and \
         underscores, with a letter first"
    );
    ensure!(
        !TAKEN.contains(&&*name) && !name.replace('_', "-").starts_with("nestedsgx-"),
        "the name {name:?} is taken by Rust, by Cargo or by a crate that the project uses"
    );
    Ok(name.into())
}

fn copy(from: &Path, to: &Path, adapt: Option<&dyn Fn(&str) -> String>) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let (entry, name) = entry.map(|it| (it.path(), it.file_name()))?;
        let target = to.join(&name);
        if entry.is_dir() {
            fs::create_dir(&target)?;
            copy(&entry, &target, adapt.filter(|_| name != VENDOR))?;
            continue;
        }
        let text = fs::read_to_string(&entry)?;
        // The lock file has checksums, in which the port's digits may occur.
        let adapt_line = |line: &str| match adapt {
            Some(adapt) if !line.starts_with("checksum = ") => adapt(line),
            _ => line.into(),
        };
        fs::write(
            target,
            String::from_iter(text.split_inclusive('\n').map(adapt_line)),
        )?;
    }
    Ok(())
}

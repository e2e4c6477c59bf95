//! `nestedsgx disk`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::run::Host;
use crate::Size;
use crate::disk::{self, Recipe};
use crate::evidence::print;
use crate::vm::{KernelArg, command_line};

pub const FAILURE: u8 = 1;

const MIN_SIZE: Size = Size::mib(2 << 10);
const MAX_SIZE: Size = Size::mib(2 << 20);

/// Build a bootable Debian 13 disk with the guest packages, sshd and your public key
///
/// `nestedsgx start NAME --disk FILE` boots it, and your key logs in as root. The command prints
/// the guest's own SSH key, for your known_hosts. It needs mmdebstrap and a Debian mirror, and no root.
#[derive(clap::Args)]
pub struct Args {
    /// The disk, which must not exist yet
    #[arg(value_name = "FILE")]
    output: PathBuf,
    /// Your public key, such as ~/.ssh/id_ed25519.pub, or an authorized_keys file
    #[arg(long, value_name = "FILE")]
    ssh_key: PathBuf,
    /// The folder with the .deb files of nestedsgx, nestedsgx-guest and nestedsgx-dkms
    #[arg(long, value_name = "DIR", default_value = ".")]
    packages: PathBuf,
    /// Install these Debian packages too (repeatable)
    #[arg(long, value_name = "PACKAGE,...", value_delimiter = ',', value_parser = package)]
    include: Vec<String>,
    /// The disk's size. The file takes only the space that is in use
    #[arg(long, value_name = "SIZE", default_value = "8G")]
    size: Size,
    /// The guest's host name
    #[arg(long, value_name = "NAME", default_value = "nestedsgx", value_parser = host_name)]
    hostname: String,
    /// What will run the guest. A disk for the emulator gets the kernel parameters that it needs
    #[arg(long, default_value = "emulator")]
    host: Host,
    /// Add one parameter to the guest kernel's command line (repeatable)
    #[arg(long, value_name = "PARAMETER")]
    kernel_arg: Vec<KernelArg>,
    /// A Debian mirror, or a line for sources.list (repeatable) [default: mmdebstrap's]
    #[arg(long, value_name = "URL", value_parser = mirror)]
    mirror: Vec<String>,
}

fn word(text: &str, punctuation: &str, expected: &'static str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    let is_right = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_plain)
        && !text.ends_with(['-', '.']);
    is_right.then(|| text.into()).ok_or(expected)
}

fn package(text: &str) -> Result<String, &'static str> {
    word(text.trim(), "+-.", "expected the name of a Debian package")
}

fn host_name(text: &str) -> Result<String, &'static str> {
    const EXPECTED: &str = "expected a host name of up to 64 letters, digits, dots and hyphens";
    word(text, "-.", EXPECTED).and_then(|name| (name.len() <= 64).then_some(name).ok_or(EXPECTED))
}

/// mmdebstrap would take anything else for an option, or for a file to read.
fn mirror(text: &str) -> Result<String, &'static str> {
    let is_right =
        text.starts_with(char::is_alphabetic) && text.contains("://") && !text.contains('\n');
    is_right
        .then(|| text.into())
        .ok_or("expected a URL, or one line that starts with \"deb \"")
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    ensure!(
        (MIN_SIZE..=MAX_SIZE).contains(&args.size) && args.size.0.is_multiple_of(Size::mib(1).0),
        "--size must be a multiple of 1M from {MIN_SIZE} to {MAX_SIZE}, not {}",
        args.size
    );
    let recipe = Recipe {
        size: args.size,
        authorized_keys: disk::authorized_keys(&args.ssh_key)?,
        packages: disk::guest_packages(&args.packages)?,
        include: &args.include,
        hostname: &args.hostname,
        command_line: command_line(
            args.host == Host::Kvm,
            &disk::KERNEL_PARAMETERS,
            &args.kernel_arg,
        )?,
        mirrors: &args.mirror,
    };
    let host_key = recipe.build(&args.output)?;
    print(&format!("{host_key}\n"))?;
    Ok(ExitCode::SUCCESS)
}

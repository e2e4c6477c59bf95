//! Builds a guest's disk. mmdebstrap makes a Debian root, and two scripts that run inside it set it
//! up and write it to the disk. What the user has chosen reaches them in files and arguments.

mod inputs;

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
pub use inputs::{authorized_keys, guest_packages};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;
use tempfile::{NamedTempFile, TempDir};

use crate::deadline::during;
use crate::{Size, child, search, session};

/// `pack.sh` gives the partition this name. The console is slow, and the journal has the rest.
pub const KERNEL_PARAMETERS: [&str; 2] = ["root=PARTLABEL=nestedsgx-root", "quiet"];

const RELEASE: &str = "trixie";
/// Without real root, the root is built by a subordinate user, who may not enter a private TMPDIR.
const WORKPLACE: &str = "/var/tmp";
/// mmdebstrap gives its hooks the root as `$1`. The scripts' mounts end with their namespace.
const HOOK: &str = r#"umask 022 && cp -R "$NESTEDSGX_FILES" "$1/tmp/files" &&
    unshare --mount chroot "$1" env --chdir=/tmp/files HOME=/root TMPDIR=/tmp PATH=/usr/sbin:/usr/bin \
        sh -c 'sh configure.sh && exec sh pack.sh "/proc/self/fd/$NESTEDSGX_DISK"'"#;
/// `configure.sh` prints this before the guest's SSH key.
const HOST_KEY: &str = "nestedsgx host key: ";
/// How much of the build's output a failure shows.
const LAST_LINES: usize = 25;

/// What goes onto a disk.
pub struct Recipe<'a> {
    pub size: Size,
    pub authorized_keys: String,
    /// The files of our packages.
    pub packages: Vec<PathBuf>,
    /// The names of more packages, from Debian.
    pub include: &'a [String],
    pub hostname: &'a str,
    pub command_line: String,
    pub mirrors: &'a [String],
}

impl Recipe<'_> {
    /// Makes the new file `output`, whole or not at all. Returns the guest's public SSH key.
    pub fn build(&self, output: &Path) -> Result<String> {
        ensure!(
            output.symlink_metadata().is_err(),
            "{output:?} exists, and may hold a guest's data; remove it, or choose another name"
        );
        let program = search::host_program("mmdebstrap").context(
            "mmdebstrap is not found in PATH; install it, and uidmap unless you are root",
        )?;
        // From here on, a signal must leave time to remove gigabytes.
        let signals = session::catch_stop_signals()?;
        signals.add_signal(SIGCHLD)?;
        let cannot_write = || format!("cannot write {output:?}");
        let (_private, disk) = self.empty_disk(output).with_context(cannot_write)?;
        let files = self
            .gather()
            .with_context(|| format!("cannot copy the guest's files to {WORKPLACE}"))?;

        let mut log = tempfile::tempfile_in(WORKPLACE)?;
        let mut command = self.command(&program, files.path(), disk.as_file())?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?);
        let status = during("building the disk", || run(&mut command, signals))?;
        let host_key = conclude(status, &mut log)?;

        let publish = || -> Result<File> {
            disk.as_file()
                .set_permissions(Permissions::from_mode(0o600))?;
            disk.as_file().sync_all()?;
            Ok(disk.persist_noclobber(output)?)
        };
        publish().with_context(cannot_write)?;
        Ok(host_key)
    }

    /// The subordinate user reopens the disk through a descriptor, so anybody may write it. Its
    /// folder keeps all others out.
    fn empty_disk(&self, output: &Path) -> Result<(TempDir, NamedTempFile)> {
        let mut builder = tempfile::Builder::new();
        let builder = builder
            .prefix(".nestedsgx-disk")
            .permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(path::absolute(output)?.parent().context("not a file")?)?;
        let disk = NamedTempFile::new_in(&folder)?;
        disk.as_file()
            .set_permissions(Permissions::from_mode(0o666))?;
        disk.as_file().set_len(self.size.0)?;
        Ok((folder, disk))
    }

    /// A folder with all that the scripts read. None of it is secret.
    fn gather(&self) -> Result<TempDir> {
        let folder = tempfile::tempdir_in(WORKPLACE)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let put = |name: &str, contents: &[u8]| {
            let path = folder.path().join(name);
            fs::write(&path, contents)?;
            fs::set_permissions(path, Permissions::from_mode(0o644))
        };
        put("configure.sh", include_bytes!("configure.sh"))?;
        put("pack.sh", include_bytes!("pack.sh"))?;
        put("authorized_keys", self.authorized_keys.as_bytes())?;
        put("hostname", format!("{}\n", self.hostname).as_bytes())?;
        put("cmdline", format!("{}\n", self.command_line).as_bytes())?;
        put("include", self.include.join("\n").as_bytes())?;
        for (index, package) in self.packages.iter().enumerate() {
            put(
                &format!("{index}.deb"),
                &fs::read(package).context(format!("{package:?}"))?,
            )?;
        }
        Ok(folder)
    }

    fn command(&self, mmdebstrap: &Path, files: &Path, disk: &File) -> Result<Command> {
        let disk = disk.try_clone()?;
        let mut command = Command::new(mmdebstrap);
        adopt_apt_settings(&mut command);
        command
            .args([
                "--variant=apt",
                "--format=null",
                "--dpkgopt=force-unsafe-io",
            ])
            .args([
                "--architectures=amd64",
                "--skip=chroot/start-stop-daemon",
                "--include=ca-certificates,mount",
            ])
            .arg(format!("--customize-hook={HOOK}"))
            .args([RELEASE, "/dev/null"])
            .args(self.mirrors)
            .current_dir("/")
            .env("TMPDIR", WORKPLACE)
            .env("NESTEDSGX_FILES", files)
            .env("NESTEDSGX_DISK", disk.as_raw_fd().to_string())
            .process_group(0);
        // SAFETY: The closure only makes a system call: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&disk, FdFlags::empty())?)) };
        Ok(command)
    }
}

/// Passes on how this machine's apt, if it has one, reaches mirrors. A proxy's address may hold a
/// password, so it travels in the environment, which other users cannot read.
fn adopt_apt_settings(mmdebstrap: &mut Command) {
    let dump = search::host_program("apt-config").and_then(|program| {
        let arguments = ["dump", "--format", "%f %v%n", "Acquire"];
        Command::new(program).args(arguments).output().ok()
    });
    let dump = dump.map(|output| output.stdout).unwrap_or_default();
    for line in String::from_utf8_lossy(&dump).lines() {
        match line.split_once(' ') {
            Some((_, "" | "DIRECT")) => continue,
            Some(("Acquire::http::Proxy", proxy)) => mmdebstrap.env("http_proxy", proxy),
            Some(("Acquire::https::Proxy", proxy)) => mmdebstrap.env("https_proxy", proxy),
            Some((name @ ("Acquire::Check-Date" | "Acquire::Check-Valid-Until"), value)) => {
                mmdebstrap.arg(format!("--aptopt={name} {value:?}"))
            }
            _ => continue,
        };
    }
}

/// Waits for the command even after a signal, since it has mounts and a root to remove.
fn run(command: &mut Command, mut signals: Signals) -> Result<ExitStatus> {
    let mut child = child::tie(command, Signal::TERM)
        .spawn()
        .context("cannot run mmdebstrap")?;
    let mut is_interrupted = false;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(!is_interrupted, "interrupted; no disk was made");
            return Ok(status);
        } else if signals.wait().any(|signal| signal != SIGCHLD) && !is_interrupted {
            is_interrupted = true;
            kill_process_group(Pid::from_child(&child), Signal::TERM)?;
        }
    }
}

fn conclude(status: ExitStatus, log: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = Vec::from_iter(text.lines());
    match lines.iter().find_map(|line| line.strip_prefix(HOST_KEY)) {
        Some(key) if status.success() => Ok(key.to_owned()),
        _ => bail!(
            "cannot build the disk; mmdebstrap's output ends with:\n    {}",
            lines[lines.len().saturating_sub(LAST_LINES)..].join("\n    ")
        ),
    }
}

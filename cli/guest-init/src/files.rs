//! A program's file tree: the host's, with the guest's own `/dev`, `/proc`, `/sys` and `/tmp`.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, chroot, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nestedsgx_link::{LIBRARY_FOLDER, System, User};
use rustix::mount::{MountFlags, mount_bind, mount_bind_recursive, mount_move, mount_remount};

use crate::host_files::HOST;
use crate::network::NAME_SERVER;

/// Where a tree is put together, in the initramfs.
const TREE: &str = "/tree";
/// Where the initramfs has what the guest adds to the host's files.
const OWN: &str = "/own";
/// Where it has the changes to one tree's `/tmp`.
const SCRATCH: &str = "/scratch";

/// Where AESM's clients look for its socket, through the link `/var/run`.
pub const AESM_FOLDER: &str = "/run/aesmd";
/// What covers the host's `/etc/resolv.conf` if the guest has a network.
const RESOLVER: &str = "/run/nestedsgx/resolv.conf";

/// The entry of configfs-tsm that a program can use without being root.
const TSM_ENTRY: &str = "/sys/kernel/config/tsm/report/nestedsgx";

/// Mounts `/dev`. It allows execution, because enclaves are mappings of a device.
pub fn mount_dev() -> Result<()> {
    mount("devtmpfs", "/dev", "devtmpfs", MountFlags::NOSUID, "")
}

/// Makes what all trees share, in the initramfs.
pub fn mount_own(system: &System, user: &User) -> Result<()> {
    let flags = MountFlags::NOSUID;
    mount("proc", "/proc", "proc", flags, "")?;
    mount("sysfs", "/sys", "sysfs", flags, "")?;
    mount("shm", "/dev/shm", "tmpfs", flags, "mode=1777")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        flags,
        "mode=620,ptmxmode=666",
    )?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (fd, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("/proc/self/fd/{fd}"), under("/dev", name))?;
    }
    if system.sev_guest {
        mount_configfs(user)?;
    }
    if crate::was_given(nestedsgx_link::TPM_ARGUMENT) {
        mount_securityfs(user)?;
    }
    mount("own", OWN, "tmpfs", MountFlags::empty(), "mode=755")?;
    fill_run(system)
}

/// Mounts configfs, so that `user` can ask `sev-guest` for reports there.
///
/// configfs gives the files of a new entry to root, whoever makes it, so another user gets one that
/// is ready. Root gets none, because `sev-guest` cannot be loaded again while an entry exists.
fn mount_configfs(user: &User) -> Result<()> {
    let flags = MountFlags::NOSUID;
    mount("configfs", "/sys/kernel/config", "configfs", flags, "")?;
    if user.uid == 0 {
        return Ok(());
    }
    let make_entry = || {
        fs::create_dir(TSM_ENTRY)?;
        fs::read_dir(TSM_ENTRY)?
            .try_for_each(|file| chown(file?.path(), Some(user.uid), Some(user.gid)))
    };
    make_entry().with_context(|| format!("the guest cannot make {TSM_ENTRY}"))
}

/// Mounts securityfs, so that `user` can read the TPM's event log there.
fn mount_securityfs(user: &User) -> Result<()> {
    const EVENT_LOG: &str = "/sys/kernel/security/tpm0/binary_bios_measurements";
    mount(
        "securityfs",
        "/sys/kernel/security",
        "securityfs",
        MountFlags::NOSUID,
        "",
    )?;
    chown(EVENT_LOG, Some(user.uid), Some(user.gid))
        .context("the guest's firmware has left no event log")
}

/// Makes `nestedsgx` and `aesmd`, which each tree adds to the host's `/run`.
fn fill_run(system: &System) -> Result<()> {
    let add_folder = |path: &str| {
        let folder = under(OWN, path);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    let folder = add_folder("/run/nestedsgx/certs")?;
    for (name, contents) in &system.certificates {
        fs::write(folder.join(name), contents)?;
    }
    // Every program searches this folder, so it is the guest's own: a miss asks the host nothing.
    let folder = add_folder(LIBRARY_FOLDER)?;
    for library in system.sgx.iter().flat_map(|sgx| &sgx.libraries) {
        let name = Path::new(library).file_name();
        symlink(library, folder.join(name.context("a library has no name")?))?;
    }
    if system.network {
        fs::write(under(OWN, RESOLVER), format!("nameserver {NAME_SERVER}\n"))?;
    }
    Ok(add_folder(AESM_FOLDER).map(drop)?)
}

/// Builds a tree and makes it the root. The initramfs is out of reach afterwards.
pub fn enter_tree(system: &System) -> Result<()> {
    let mut writable = system.writable.iter().map(Path::new).peekable();
    bind(HOST, "/")?;
    if writable.next_if_eq(&Path::new("/")).is_none() {
        mount_remount(TREE, MountFlags::BIND | MountFlags::RDONLY, "")
            .context("cannot make the host's files read-only")?;
    }
    for tree in ["/dev", "/proc", "/sys"] {
        bind(tree, tree)?;
    }
    mount_tmp()?;
    let layers = format!("lowerdir={OWN}/run:{HOST}/run");
    mount(
        "run",
        under(TREE, "/run"),
        "overlay",
        MountFlags::RDONLY,
        &layers,
    )?;
    bind(under(OWN, AESM_FOLDER), AESM_FOLDER)?;
    for folder in writable {
        bind(under(HOST, folder), folder)?;
    }

    std::env::set_current_dir(TREE)?;
    mount_move(".", "/").context("cannot move the host's root into place")?;
    chroot(".")?;
    // That name is often a link, which only the new root resolves rightly.
    if system.network
        && [RESOLVER, "/etc/resolv.conf"]
            .iter()
            .all(|path| Path::new(path).exists())
    {
        mount_bind(RESOLVER, "/etc/resolv.conf").context("cannot replace /etc/resolv.conf")?;
    }
    Ok(())
}

/// Shows the host's `/tmp`, and keeps changes to it in the guest's memory.
fn mount_tmp() -> Result<()> {
    mount("scratch", SCRATCH, "tmpfs", MountFlags::empty(), "")?;
    fs::create_dir(under(SCRATCH, "work"))?;
    fs::create_dir(under(SCRATCH, "upper"))?;
    fs::set_permissions(under(SCRATCH, "upper"), Permissions::from_mode(0o1777))?;
    let layers = format!(
        "lowerdir={HOST}/tmp,upperdir={SCRATCH}/upper,workdir={SCRATCH}/work,redirect_dir=on"
    );
    mount(
        "tmp",
        under(TREE, "/tmp"),
        "overlay",
        MountFlags::empty(),
        &layers,
    )
}

/// `path`, taken from `root` even if it is absolute.
fn under(root: &str, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    Path::new(root).join(path.strip_prefix("/").unwrap_or(path))
}

/// Makes `source`, with all that is mounted in it, the tree's `target`.
fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let place = under(TREE, &target);
    make_folder(&place)
        .and_then(|()| Ok(mount_bind_recursive(source.as_ref(), place)?))
        .with_context(|| format!("the guest cannot mount {:?}", target.as_ref()))
}

/// Mounts a new file system, and makes the folder `target` for it.
pub fn mount(
    source: &str,
    target: impl AsRef<Path>,
    kind: &str,
    flags: MountFlags,
    options: &str,
) -> Result<()> {
    let (target, options) = (target.as_ref(), CString::new(options)?);
    make_folder(target)
        .and_then(|()| {
            Ok(rustix::mount::mount(
                source, target, kind, flags, &*options,
            )?)
        })
        .with_context(|| {
            let shown = under("/", target.strip_prefix(TREE).unwrap_or(target));
            format!("the guest cannot mount {shown:?} ({kind})")
        })
}

/// A `mkdir` would ask the host, even for a folder that the guest knows to exist.
fn make_folder(path: &Path) -> std::io::Result<()> {
    match path.is_dir() {
        true => Ok(()),
        false => fs::create_dir_all(path),
    }
}

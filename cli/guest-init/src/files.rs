//! The guest's file tree: the host's, with the guest's own `/dev`, `/proc`, `/sys` and `/tmp`.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, chroot, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nestedsgx_link::{LIBRARY_FOLDER, ROOT_TAG, System, User, writable_tag};
use rustix::mount::{MountFlags, mount_bind, mount_move};

/// Where the new root is put together, in the initramfs.
const ROOT: &str = "/host";

/// Where AESM's clients look for its socket, through the link `/var/run`.
pub const AESM_FOLDER: &str = "/run/aesmd";

/// The entry of configfs-tsm that a program can use without being root.
const TSM_ENTRY: &str = "/sys/kernel/config/tsm/report/nestedsgx";

/// Files that cannot change from this side are cached for the whole run.
const READ_ONLY: &str = "trans=virtio,version=9p2000.L,msize=512000,noxattr,cache=loose";
/// `cache=mmap` lets a program map a file shared and writable, and `directio` keeps all other writes
/// out of the cache. They would not be safe there: each `stat` replaces the file's size with the
/// host's, and Linux then drops what it has cached beyond that size (`v9fs_vfs_getattr_dotl` in
/// fs/9p/vfs_inode_dotl.c).
const WRITABLE: &str = "trans=virtio,version=9p2000.L,msize=512000,noxattr,cache=mmap,directio";

/// Mounts `/dev`. It allows execution, because enclaves are mappings of a device.
pub fn mount_dev() -> Result<()> {
    mount("devtmpfs", "/dev", "devtmpfs", MountFlags::NOSUID, "")
}

/// Builds the tree and makes it the root. The initramfs is out of reach afterwards.
pub fn enter_host_root(system: &System) -> Result<()> {
    let mut shares = system.writable.iter().map(Path::new).enumerate().peekable();
    match shares.next_if(|(_, folder)| *folder == Path::new("/")) {
        Some((index, folder)) => mount_writable(index, folder)?,
        None => mount(ROOT_TAG, ROOT, "9p", MountFlags::RDONLY, READ_ONLY)?,
    }
    mount_kernel_trees()?;
    mount_tmp()?;
    mount_run(system)?;
    for (index, folder) in shares {
        mount_writable(index, folder)?;
    }

    std::env::set_current_dir(ROOT)?;
    mount_move(".", "/").context("cannot move the host's root into place")?;
    Ok(chroot(".")?)
}

/// Mounts configfs in the new root, so that `user` can ask `sev-guest` for reports there.
///
/// configfs gives the files of a new entry to root, whoever makes it, so another user gets one that
/// is ready. Root gets none, because `sev-guest` cannot be loaded again while an entry exists.
pub fn mount_configfs(user: &User) -> Result<()> {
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

/// Hides the host's file at `path`, if it has one, behind one that holds `text`.
pub fn cover(path: &str, text: &str) -> Result<()> {
    const SOURCE: &str = "/dev/cover";
    if Path::new(path).exists() {
        fs::write(SOURCE, text)?;
        mount_bind(SOURCE, path).with_context(|| format!("cannot replace {path}"))?;
        fs::remove_file(SOURCE)?;
    }
    Ok(())
}

fn mount_writable(index: usize, folder: &Path) -> Result<()> {
    mount(
        &writable_tag(index),
        inside(folder),
        "9p",
        MountFlags::empty(),
        WRITABLE,
    )
}

fn mount_kernel_trees() -> Result<()> {
    let flags = MountFlags::NOSUID;
    mount("proc", inside("/proc"), "proc", flags, "")?;
    mount("sysfs", inside("/sys"), "sysfs", flags, "")?;
    mount_move("/dev", inside("/dev")).context("cannot move /dev")?;
    mount("shm", inside("/dev/shm"), "tmpfs", flags, "mode=1777")?;
    mount(
        "devpts",
        inside("/dev/pts"),
        "devpts",
        flags,
        "mode=620,ptmxmode=666",
    )?;
    symlink("/proc/self/fd", inside("/dev/fd"))?;
    for (fd, name) in ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
        .iter()
        .enumerate()
    {
        symlink(format!("/proc/self/fd/{fd}"), inside(name))?;
    }
    Ok(())
}

/// Shows the host's `/tmp`, and keeps changes to it in the guest's memory.
fn mount_tmp() -> Result<()> {
    mount("scratch", "/scratch", "tmpfs", MountFlags::empty(), "")?;
    fs::create_dir("/scratch/work")?;
    fs::create_dir("/scratch/upper")?;
    fs::set_permissions("/scratch/upper", Permissions::from_mode(0o1777))?;
    let layers = format!(
        "lowerdir={ROOT}/tmp,upperdir=/scratch/upper,workdir=/scratch/work,redirect_dir=on"
    );
    mount(
        "tmp",
        inside("/tmp"),
        "overlay",
        MountFlags::empty(),
        &layers,
    )
}

/// Adds `nestedsgx` and `aesmd` to the host's `/run`, which stays read-only.
fn mount_run(system: &System) -> Result<()> {
    let add_folder = |path: &str| {
        let folder = PathBuf::from(format!("/scratch{path}"));
        fs::create_dir_all(&folder).map(|()| folder)
    };
    let folder = add_folder("/run/nestedsgx/certs")?;
    for (name, contents) in &system.certificates {
        fs::write(folder.join(name), contents)?;
    }
    // Every program searches this folder, so it is the guest's own: a miss costs no trip over 9p.
    let folder = add_folder(LIBRARY_FOLDER)?;
    for library in system.sgx.iter().flat_map(|sgx| &sgx.libraries) {
        let name = Path::new(library).file_name();
        symlink(library, folder.join(name.context("a library has no name")?))?;
    }
    add_folder(AESM_FOLDER)?;

    let layers = format!("lowerdir=/scratch/run:{ROOT}/run");
    mount(
        "run",
        inside("/run"),
        "overlay",
        MountFlags::RDONLY,
        &layers,
    )?;
    let flags = MountFlags::empty();
    mount("aesmd", inside(AESM_FOLDER), "tmpfs", flags, "mode=755")
}

/// Where the absolute `path` is before the change of root.
fn inside(path: impl AsRef<Path>) -> PathBuf {
    Path::new(ROOT)
        .components()
        .chain(path.as_ref().components().skip(1))
        .collect()
}

fn mount(
    source: &str,
    target: impl AsRef<Path>,
    kind: &str,
    flags: MountFlags,
    options: &str,
) -> Result<()> {
    let target = target.as_ref();
    let options = CString::new(options)?;
    fs::create_dir_all(target)
        .and_then(|()| {
            Ok(rustix::mount::mount(
                source, target, kind, flags, &*options,
            )?)
        })
        .with_context(|| {
            let shown = Path::new("/").join(target.strip_prefix(ROOT).unwrap_or(target));
            format!("the guest cannot mount {shown:?} ({kind})")
        })
}

//! The disks of the user's own guest.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};

use super::launch::{Launch, with_path};
use super::linux::VIRTIO;

const RAW: &str = "raw";
const QCOW2: &str = "qcow2";
const QCOW2_MAGIC: &[u8] = b"QFI\xfb";

/// A disk of a known format.
///
/// The contents never decide the format: a guest could write a qcow2 header to its raw disk, and
/// name any file of the host in it as the backing file.
#[derive(Debug)]
pub struct Disk {
    path: PathBuf,
    format: &'static str,
    is_device: bool,
    is_writable: bool,
}

impl Disk {
    /// Checks the disk that a user names as `[raw:|qcow2:]FILE`.
    pub fn open(name: &OsStr) -> Result<Self> {
        let split = |format: &'static str| {
            let path = name
                .as_bytes()
                .strip_prefix(format!("{format}:").as_bytes())?;
            Some((Some(format), OsStr::from_bytes(path)))
        };
        let (format, path) = split(RAW).or_else(|| split(QCOW2)).unwrap_or((None, name));
        let path = Path::new(path);

        let cannot_read = || format!("cannot read the disk {path:?}");
        let kind = fs::metadata(path).with_context(cannot_read)?.file_type();
        ensure!(
            kind.is_file() || kind.is_block_device(),
            "the disk {path:?} is neither a file nor a block device"
        );
        let mut start = Vec::new();
        File::open(path)
            .and_then(|file| file.take(QCOW2_MAGIC.len() as u64).read_to_end(&mut start))
            .with_context(cannot_read)?;
        ensure!(!start.is_empty(), "the disk {path:?} is empty");
        ensure!(
            format.is_some() || start != QCOW2_MAGIC,
            "{path:?} starts as a qcow2 image does; if it is one, put qcow2: before its name, and \
             if a guest has had it as a raw disk, raw:"
        );
        ensure!(
            format != Some(QCOW2) || start == QCOW2_MAGIC,
            "{path:?} is not a qcow2 image"
        );
        Ok(Self {
            path: path::absolute(path)?,
            format: format.unwrap_or(RAW),
            is_device: kind.is_block_device(),
            is_writable: access(path, Access::WRITE_OK).is_ok(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Adds it as the guest's virtio disk number `index`.
    pub(super) fn add_to(&self, launch: &mut Launch, index: usize, boots: bool) {
        // With the driver named, QEMU does not take the start of a path for a protocol.
        let properties = format!(
            "node-name=disk{index},driver={},read-only={},file.driver={},file.filename=",
            self.format,
            if self.is_writable { "off" } else { "on" },
            if self.is_device {
                "host_device"
            } else {
                "file"
            },
        );
        let order = if boots { ",bootindex=0" } else { "" };
        launch
            .option("-blockdev", with_path(&properties, &self.path))
            .option(
                "-device",
                format!("virtio-blk-pci,drive=disk{index},{VIRTIO}{order}"),
            );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_of(prefix: &str, contents: &[u8]) -> Result<&'static str, String> {
        let file = tempfile::Builder::new()
            .suffix(".qcow2")
            .tempfile()
            .unwrap();
        fs::write(&file, contents).unwrap();
        let disk = Disk::open(format!("{prefix}{}", file.path().display()).as_ref());
        disk.map(|disk| disk.format)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn only_the_user_can_make_a_disk_qcow2() {
        assert_eq!(format_of("", b"data"), Ok(RAW));
        assert_eq!(format_of("raw:", QCOW2_MAGIC), Ok(RAW));
        assert_eq!(format_of("qcow2:", QCOW2_MAGIC), Ok(QCOW2));
        assert!(
            format_of("", QCOW2_MAGIC)
                .unwrap_err()
                .contains("put qcow2: before")
        );
        assert!(
            format_of("qcow2:", b"data")
                .unwrap_err()
                .contains("not a qcow2 image")
        );
        assert!(format_of("", b"").unwrap_err().contains("is empty"));
    }
}

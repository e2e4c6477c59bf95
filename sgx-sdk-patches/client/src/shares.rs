//! Who uses the EPC, and the limits of control groups.

use std::ffi::{CStr, OsStr};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nestedsgx_abi::ioctl::{
    EnclaveInfo, GROUP_PATH_SIZE, GroupInfo, IOC_LIMIT, IOC_NEXT_ENCLAVE, IOC_NEXT_GROUP, IocLimit,
    IocNextEnclave, IocNextGroup, LIMIT_UNCHANGED,
};

use crate::Device;

/// An enclave, as the driver knows it.
#[derive(Clone, Debug)]
pub struct Enclave {
    /// Its identity and its use of the EPC.
    pub info: EnclaveInfo,
    /// The control group in which it was opened, as `/proc/PID/cgroup` would name it.
    pub group: PathBuf,
}

/// A control group that has a cap or a reserve.
#[derive(Clone, Debug)]
pub struct Group {
    /// Its limits and its use of the EPC.
    pub info: GroupInfo,
    /// Its name, as `/proc/PID/cgroup` would give it.
    pub path: PathBuf,
}

impl Device {
    /// The enclaves of the caller's user or, with `CAP_SYS_ADMIN`, all. The oldest comes first.
    pub fn enclaves(&self) -> io::Result<Vec<Enclave>> {
        let found = list(|info, group| {
            let mut argument = IocNextEnclave { info, group };
            // SAFETY: The request writes its argument, and the buffer that `list` has provided.
            unsafe { self.ioctl(IOC_NEXT_ENCLAVE, &raw mut argument) }.map(|()| argument.info)
        })?;
        Ok(Vec::from_iter(
            (found.into_iter()).map(|(info, group)| Enclave { info, group }),
        ))
    }

    /// The control groups that have limits.
    pub fn groups(&self) -> io::Result<Vec<Group>> {
        let found = list(|info, group| {
            let mut argument = IocNextGroup { info, group };
            // SAFETY: The request writes its argument, and the buffer that `list` has provided.
            unsafe { self.ioctl(IOC_NEXT_GROUP, &raw mut argument) }.map(|()| argument.info)
        })?;
        Ok(Vec::from_iter(
            (found.into_iter()).map(|(info, path)| Group { info, path }),
        ))
    }

    /// Sets the limits, in pages, of the control group whose folder is open as `group`. Zero
    /// removes a limit, and `None` leaves it as it is.
    ///
    /// # Errors
    /// Those that [`IOC_LIMIT`] lists.
    pub fn limit(
        &self,
        group: BorrowedFd,
        cap: Option<u32>,
        reserve: Option<u32>,
    ) -> io::Result<()> {
        let pages = |pages: Option<u32>| {
            pages.map_or(LIMIT_UNCHANGED, |pages| pages.min(LIMIT_UNCHANGED - 1))
        };
        let mut argument = IocLimit {
            group_fd: group.as_raw_fd().cast_unsigned(),
            cap_pages: pages(cap),
            reserve_pages: pages(reserve),
            ..IocLimit::default()
        };
        // SAFETY: The request only reads its argument.
        unsafe { self.ioctl(IOC_LIMIT, &raw mut argument) }
    }
}

/// Asks for one item after another. `next` gets the previous item, and the address of
/// [`GROUP_PATH_SIZE`] bytes for a path.
fn list<T: Copy + Default>(
    next: impl Fn(T, u64) -> io::Result<T>,
) -> io::Result<Vec<(T, PathBuf)>> {
    let (mut items, mut item) = (Vec::new(), T::default());
    let mut buffer = [0u8; GROUP_PATH_SIZE as usize];
    loop {
        item = match next(item, buffer.as_mut_ptr() as u64) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(items),
            result => result?,
        };
        let path = CStr::from_bytes_until_nul(&buffer).map_err(io::Error::other)?;
        items.push((item, OsStr::from_bytes(path.to_bytes()).into()));
    }
}

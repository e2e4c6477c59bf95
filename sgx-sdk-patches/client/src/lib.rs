//! Access to `/dev/nestedsgx`, which offers what SGX's own devices have no interface for.
//!
//! ```no_run
//! let status = nestedsgx_client::Device::open()?.status()?;
//! println!("{} EPC pages are free", status.monitor.free_epc_pages);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

pub use nestedsgx_abi::call::MonitorStatus;
use nestedsgx_abi::ioctl::IOC_STATUS;
pub use nestedsgx_abi::ioctl::{DriverStatus, IocStatus as Status};

/// The open device.
#[derive(Debug)]
pub struct Device(File);

impl Device {
    /// Where the driver puts the device.
    pub const PATH: &str = "/dev/nestedsgx";

    /// Opens the device.
    ///
    /// # Errors
    /// `NotFound` outside a NestedSGX guest, or if the driver is not loaded.
    pub fn open() -> io::Result<Self> {
        File::open(Self::PATH).map(Self)
    }

    /// Reads the state of the monitor and of the driver.
    pub fn status(&self) -> io::Result<Status> {
        let mut status = Status::default();
        // SAFETY: `IOC_STATUS` writes one `Status`, whose size is part of the request's number,
        // and every bit pattern is a valid `Status`.
        match unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                IOC_STATUS as libc::Ioctl,
                &raw mut status,
            )
        } {
            0 => Ok(status),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

//! Access to `/dev/nestedsgx`, which offers what SGX's own devices have no interface for.
//!
//! ```no_run
//! # fn ereport_in_the_enclave(_: &[u8; 512]) -> [u8; 432] { unimplemented!() }
//! let device = nestedsgx_client::Device::open()?;
//! println!("{} EPC pages are free", device.status()?.monitor.free_epc_pages);
//!
//! let report = ereport_in_the_enclave(&device.target_info()?);
//! std::fs::write("quote.bin", device.quote(&report)?)?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! `include/nestedsgx_client.h` declares the same for C.

#![warn(missing_docs)]

mod certificates;
mod ffi;
mod shares;

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::ptr;

pub use certificates::Certificates;
pub use nestedsgx_abi::call::MonitorStatus;
use nestedsgx_abi::call::{REPORT_SIZE, TARGET_INFO_SIZE};
pub use nestedsgx_abi::ioctl::{DriverStatus, IocStatus as Status};
use nestedsgx_abi::ioctl::{
    IOC_QUOTE, IOC_REFRESH, IOC_STATUS, IOC_TARGET_INFO, IOCTL_VERSION, IocQuote, IocTargetInfo,
};
pub use nestedsgx_abi::quote::MAX_SIZE as MAX_QUOTE_SIZE;
pub use shares::{Enclave, Group};

/// Intel's TARGETINFO.
pub type TargetInfo = [u8; TARGET_INFO_SIZE as usize];
/// Intel's REPORT.
pub type Report = [u8; REPORT_SIZE as usize];

/// Says in words what the driver means by the errno of a failed request.
pub fn explain(error: io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::EBADMSG) => {
            "the report is damaged, from another boot, or not aimed at the monitor"
        }
        Some(libc::ETIMEDOUT) => "the host has throttled the SNP firmware for a minute",
        Some(libc::EIO) => "the SNP firmware refused the request, or cannot be reached",
        Some(libc::EPERM) => "only root may refresh the report",
        _ => return error.to_string(),
    }
    .to_owned()
}

/// Whether a request failed because the driver or the monitor is of a release that this library
/// does not fit. The error's text then names both versions, and the part to upgrade.
pub fn is_version_mismatch(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported && error.raw_os_error().is_none()
}

/// The open device.
///
/// A driver of any version is good for the requests that it knows. Any other request fails with a
/// [version mismatch](is_version_mismatch).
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
        unsafe { self.ioctl(IOC_STATUS, &raw mut status) }?;
        Ok(status)
    }

    /// The TARGETINFO at which an enclave aims a report to have it quoted.
    pub fn target_info(&self) -> io::Result<TargetInfo> {
        let mut target_info: TargetInfo = [0; _];
        let mut argument = IocTargetInfo {
            target_info: target_info.as_mut_ptr() as u64,
            ..IocTargetInfo::default()
        };
        // SAFETY: The request reads its argument and writes the `TARGET_INFO_SIZE` bytes above.
        unsafe { self.ioctl(IOC_TARGET_INFO, &raw mut argument) }?;
        Ok(target_info)
    }

    /// Turns a report into a quote, with the [configured](Certificates::configured) certificates.
    ///
    /// # Errors
    /// Those of [`Device::bare_quote`] and of [`Certificates::append_to`].
    pub fn quote(&self, report: &Report) -> io::Result<Vec<u8>> {
        Certificates::configured().append_to(&self.bare_quote(report)?)
    }

    /// Turns a report into a quote without certificates.
    ///
    /// # Errors
    /// `EBADMSG` unless the report is of this boot and aimed at [`Device::target_info`],
    /// `ETIMEDOUT` if the host throttles the firmware for a minute, `EIO` if the firmware fails.
    pub fn bare_quote(&self, report: &Report) -> io::Result<Vec<u8>> {
        let mut quote = vec![0; MAX_QUOTE_SIZE];
        let mut argument = IocQuote {
            report: report.as_ptr() as u64,
            quote: quote.as_mut_ptr() as u64,
            quote_size: quote.len() as u64,
            ..IocQuote::default()
        };
        // SAFETY: The request reads `REPORT_SIZE` bytes of `report`, and writes its argument and
        // at most `quote_size` bytes of `quote`.
        unsafe { self.ioctl(IOC_QUOTE, &raw mut argument) }?;
        quote.truncate(argument.quote_size as usize);
        Ok(quote)
    }

    /// Makes later quotes show the firmware that runs now. It needs `CAP_SYS_ADMIN`.
    pub fn refresh(&self) -> io::Result<()> {
        // SAFETY: The request has no argument.
        unsafe { self.ioctl(IOC_REFRESH, ptr::null_mut::<()>()) }
    }

    /// Makes a request that a signal may interrupt without harm, until none does.
    ///
    /// # Safety
    /// `argument`, and every address in it, must be valid for what the request reads and writes.
    unsafe fn ioctl<T>(&self, request: u32, argument: *mut T) -> io::Result<()> {
        // SAFETY: The descriptor is open, and the caller vouches for the argument.
        while unsafe { libc::ioctl(self.0.as_raw_fd(), request as libc::Ioctl, argument) } != 0 {
            let error = io::Error::last_os_error();
            if error.raw_os_error() == Some(libc::ENOTTY) && request != IOC_STATUS {
                return Err(self.version_mismatch().unwrap_or(error));
            }
            if error.kind() != ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Why the driver does not know a request. Every version answers `IOC_STATUS`.
    fn version_mismatch(&self) -> Option<io::Error> {
        let found = self.status().ok()?.driver.ioctl_version;
        let part = match found.cmp(&IOCTL_VERSION) {
            Ordering::Less => "the driver",
            Ordering::Greater => "this program's NestedSGX library or command",
            Ordering::Equal => return None,
        };
        let message = format!(
            "the driver has ioctl version {found}, and lacks a request that this program \
             knows from version {IOCTL_VERSION}: upgrade {part}"
        );
        Some(io::Error::new(ErrorKind::Unsupported, message))
    }
}

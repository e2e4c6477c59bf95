//! The functions of `include/nestedsgx_client.h`.

use std::ffi::c_int;
use std::io::{self, Write};

use crate::{Device, Report, TargetInfo, is_version_mismatch};

/// Runs `work` on the device, and returns 0 or a negative errno.
fn with_device(work: impl FnOnce(Device) -> io::Result<()>) -> c_int {
    match Device::open().and_then(work) {
        Ok(()) => 0,
        Err(error) if is_version_mismatch(&error) => {
            // An errno cannot name the versions.
            let _ = io::stderr().write_all(format!("nestedsgx: {error}\n").as_bytes());
            -libc::EPROTONOSUPPORT
        }
        // Only the certificates give other errors that are not the system's.
        Err(error) => -error.raw_os_error().unwrap_or(libc::ENOKEY),
    }
}

#[unsafe(no_mangle)]
extern "C" fn nestedsgx_client_target_info(target_info: Option<&mut TargetInfo>) -> c_int {
    let Some(target_info) = target_info else {
        return -libc::EINVAL;
    };
    with_device(|device| {
        *target_info = device.target_info()?;
        Ok(())
    })
}

/// # Safety
/// `quote` must be valid for writing `*size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn nestedsgx_client_quote(
    report: Option<&Report>,
    quote: *mut u8,
    size: Option<&mut usize>,
) -> c_int {
    let (Some(report), Some(size)) = (report, size) else {
        return -libc::EINVAL;
    };
    if quote.is_null() && *size != 0 {
        return -libc::EINVAL;
    }
    with_device(|device| {
        let bytes = device.quote(report)?;
        if std::mem::replace(size, bytes.len()) < bytes.len() {
            return Err(io::Error::from_raw_os_error(libc::ERANGE));
        }
        // SAFETY: The caller vouches for `*size` bytes, and these are no more.
        unsafe { quote.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nestedsgx_client_refresh() -> c_int {
    with_device(|device| device.refresh())
}

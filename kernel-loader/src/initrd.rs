//! Offers the initrd in the only way for which the stub of Linux 6.12 measures it: through the
//! LoadFile2 protocol, on Linux's own device path (drivers/firmware/efi/libstub/efi-stub-helper.c).

use core::ffi::c_void;
use core::ptr::null_mut;

use r_efi::efi::{self, Boolean, Guid, Status};
use r_efi::protocols::{device_path, load_file2};

use crate::firmware::{Firmware, Problem, check};

/// A vendor's media node with LINUX_EFI_INITRD_MEDIA_GUID, and then the end of the path.
static PATH: [u8; 24] = *b"\x04\x03\x14\x00\
    \x27\xe4\x68\x55\xfc\x68\x3d\x4f\xac\x74\xca\x55\x52\x31\xcc\x68\
    \x7f\xff\x04\x00";

#[repr(C)]
struct Initrd {
    protocol: load_file2::Protocol,
    bytes: &'static [u8],
}

pub fn offer(firmware: Firmware, bytes: &'static [u8]) -> Result<(), Problem> {
    let initrd = firmware
        .allocate(size_of::<Initrd>())?
        .as_mut_ptr()
        .cast::<Initrd>();
    let mut handle = null_mut();
    let mut install = |mut guid: Guid, interface: *mut c_void| {
        let install = firmware.services().install_protocol_interface;
        // SAFETY: both interfaces below have the structure of their GUID, and are never freed.
        let status = unsafe { install(&mut handle, &mut guid, efi::NATIVE_INTERFACE, interface) };
        check(status, "the initrd cannot be offered")
    };
    let protocol = load_file2::Protocol { load_file };
    // SAFETY: the allocation has this size, and UEFI aligns it to 8 bytes.
    unsafe { initrd.write(Initrd { protocol, bytes }) };
    install(device_path::PROTOCOL_GUID, PATH.as_ptr().cast_mut().cast())?;
    install(load_file2::PROTOCOL_GUID, initrd.cast())
}

/// Copies the initrd if the buffer is large enough, and always says how large that is.
unsafe extern "efiapi" fn load_file(
    this: *mut load_file2::Protocol,
    _: *mut device_path::Protocol,
    _: Boolean,
    size: *mut usize,
    buffer: *mut c_void,
) -> Status {
    // SAFETY: `this` is the first field of the `Initrd` that `offer` has installed. The caller passes
    // a valid `size`, and a buffer of that size or none.
    unsafe {
        let bytes = (*this.cast::<Initrd>()).bytes;
        if size.replace(bytes.len()) < bytes.len() || buffer.is_null() {
            return Status::BUFFER_TOO_SMALL;
        }
        buffer
            .cast::<u8>()
            .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
    Status::SUCCESS
}

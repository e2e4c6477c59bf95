//! The services of UEFI that all parts of this program use.

use core::ptr::null_mut;
use core::slice;

use r_efi::efi::{self, BootServices, Status, SystemTable};

/// Why the kernel cannot be started, as a clause in ASCII.
pub type Problem = &'static str;

pub fn check(status: Status, problem: Problem) -> Result<(), Problem> {
    if status.is_error() {
        Err(problem)
    } else {
        Ok(())
    }
}

/// The firmware, before any ExitBootServices.
#[derive(Clone, Copy)]
pub struct Firmware(&'static SystemTable);

impl Firmware {
    pub fn new(table: &'static SystemTable) -> Self {
        Self(table)
    }

    pub fn services(self) -> &'static BootServices {
        // SAFETY: the table's pointers are valid until the kernel has taken over for good.
        unsafe { &*self.0.boot_services }
    }

    /// Allocates private memory, which is filled with zeros.
    pub fn allocate(self, size: usize) -> Result<&'static mut [u8], Problem> {
        let mut start = null_mut();
        // SAFETY: after a success, `start` points to `size` bytes that nothing else uses.
        unsafe {
            let status = (self.services().allocate_pool)(efi::LOADER_DATA, size, &mut start);
            check(status, "the VM has too little memory")?;
            start.cast::<u8>().write_bytes(0, size);
            Ok(slice::from_raw_parts_mut(start.cast(), size))
        }
    }

    /// Prints a line on the console, and powers the VM off.
    pub fn stop(self, problem: Problem) -> ! {
        let (console, line) = (self.0.con_out, ["kernel-loader: fatal: ", problem, "\r\n"]);
        // SAFETY: as for `services`. Each string is one character and a zero.
        unsafe {
            for byte in line.into_iter().flat_map(str::bytes) {
                ((*console).output_string)(console, [byte.into(), 0].as_mut_ptr());
            }
            ((*self.0.runtime_services).reset_system)(
                efi::RESET_SHUTDOWN,
                Status::LOAD_ERROR,
                0,
                null_mut(),
            );
        }
        panic!("the host has ignored the request");
    }
}

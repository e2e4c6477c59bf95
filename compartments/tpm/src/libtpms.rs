//! The interface of libtpms (`tpm_library.h`), with the TPM's non-volatile memory on the heap.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::{ptr, slice};

use spin::mutex::SpinMutex;

use crate::heap::malloc;

const SUCCESS: u32 = 0;
/// What a callback returns if nothing has been stored.
const RETRY: u32 = 0x800;
const TPM_VERSION_2: c_int = 1;
/// A page, less the header of a request in the SVSM's vTPM protocol. The TPM tells this limit to the
/// guest, and keeps its responses within it.
const BUFFER_SIZE: u32 = 4096 - 9;
/// `OPENSSL_INIT_NO_LOAD_CONFIG` and `OPENSSL_INIT_NO_ATEXIT`.
const NO_CONFIGURATION_OR_EXIT: u64 = 0x80 | 0x8_0000;

#[repr(C)]
struct Callbacks {
    size: c_int,
    nvram_init: extern "C" fn() -> u32,
    nvram_load: extern "C" fn(&mut *mut u8, &mut u32, u32, *const c_char) -> u32,
    nvram_store: unsafe extern "C" fn(*const u8, u32, u32, *const c_char) -> u32,
    nvram_delete: Option<extern "C" fn()>,
    io_init: Option<extern "C" fn()>,
    io_get_locality: extern "C" fn(&mut u32, u32) -> u32,
}

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
    fn TPMLIB_ChooseTPMVersion(version: c_int) -> u32;
    fn TPMLIB_RegisterCallbacks(callbacks: &Callbacks) -> u32;
    fn TPMLIB_SetBufferSize(wanted: u32, least: *mut u32, most: *mut u32) -> u32;
    fn TPMLIB_MainInit() -> u32;
    fn TPMLIB_Terminate();
    fn TPMLIB_Process(
        response: &mut *mut u8,
        length: &mut u32,
        capacity: &mut u32,
        command: *mut u8,
        command_length: u32,
    ) -> u32;
}

/// The permanent state, which is all that libtpms stores by itself.
static STORED: SpinMutex<Vec<u8>> = SpinMutex::new(Vec::new());

extern "C" fn nvram_init() -> u32 {
    SUCCESS
}

extern "C" fn nvram_load(data: &mut *mut u8, length: &mut u32, _: u32, name: *const c_char) -> u32 {
    let stored = STORED.lock();
    // SAFETY: libtpms passes one of the strings in `tpm_nvfilename.h`.
    if stored.is_empty() || unsafe { core::ffi::CStr::from_ptr(name) } != c"permall" {
        return RETRY;
    }
    // libtpms frees the copy.
    (*data, *length) = (malloc(stored.len()), stored.len() as u32);
    assert!(!data.is_null());
    // SAFETY: the block is new, and has this length.
    unsafe { data.copy_from_nonoverlapping(stored.as_ptr(), stored.len()) };
    SUCCESS
}

unsafe extern "C" fn nvram_store(data: *const u8, length: u32, _: u32, _: *const c_char) -> u32 {
    // SAFETY: libtpms passes a buffer of this length.
    *STORED.lock() = unsafe { slice::from_raw_parts(data, length as usize) }.into();
    SUCCESS
}

/// The locality of the command in progress.
static LOCALITY: AtomicU32 = AtomicU32::new(0);

extern "C" fn io_get_locality(locality: &mut u32, _: u32) -> u32 {
    *locality = LOCALITY.load(Relaxed);
    SUCCESS
}

/// The TPM. libtpms keeps its state in globals, so there is only one.
pub struct Tpm {
    /// A buffer that libtpms allocates, and uses again.
    response: *mut u8,
    capacity: u32,
}

impl Tpm {
    /// Powers on a TPM with new seeds.
    ///
    /// # Safety
    /// This may be called only once.
    pub unsafe fn new() -> Self {
        let callbacks = Callbacks {
            size: size_of::<Callbacks>() as c_int,
            nvram_init,
            nvram_load,
            nvram_store,
            nvram_delete: None,
            io_init: None,
            io_get_locality,
        };
        // SAFETY: these are the first calls of both libraries, in the order that their manuals give.
        // libtpms copies `size` bytes of the callbacks, and accepts null for the two limits.
        unsafe {
            assert!(OPENSSL_init_crypto(NO_CONFIGURATION_OR_EXIT, ptr::null()) == 1);
            assert!(TPMLIB_ChooseTPMVersion(TPM_VERSION_2) == SUCCESS);
            assert!(TPMLIB_RegisterCallbacks(&callbacks) == SUCCESS);
            let size = TPMLIB_SetBufferSize(BUFFER_SIZE, ptr::null_mut(), ptr::null_mut());
            assert!(size == BUFFER_SIZE && TPMLIB_MainInit() == SUCCESS);
        }
        Self {
            response: ptr::null_mut(),
            capacity: 0,
        }
    }

    /// Turns the TPM off and on. It then waits for TPM2_Startup.
    pub fn power_cycle(&mut self) {
        // SAFETY: the TPM is initialised, and no command is in progress.
        unsafe {
            TPMLIB_Terminate();
            assert!(TPMLIB_MainInit() == SUCCESS);
        }
    }

    /// Executes a command, which libtpms may decrypt in place, and returns the response.
    pub fn execute(&mut self, locality: u32, command: &mut [u8]) -> &[u8] {
        LOCALITY.store(locality, Relaxed);
        let (start, size, mut length) = (command.as_mut_ptr(), command.len() as u32, 0);
        // SAFETY: the buffer and its capacity are as libtpms has left them, and it puts `length`
        // bytes there. The result borrows `self`, so it is gone before the next command.
        unsafe {
            let result = TPMLIB_Process(
                &mut self.response,
                &mut length,
                &mut self.capacity,
                start,
                size,
            );
            assert!(result == SUCCESS);
            slice::from_raw_parts(self.response, length as usize)
        }
    }
}

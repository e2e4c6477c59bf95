//! Starts the kernel that QEMU passes, in such a way that OVMF always measures it.
//!
//! OVMF starts a kernel from QEMU that is no UEFI program through a legacy loader, unmeasured. But if
//! the image itself has a "kernel", OVMF starts that and ignores QEMU's. This program is that
//! "kernel". It runs at VMPL2, like OVMF, and knows no other way to start a file than `LoadImage`.

#![no_std]
#![no_main]

mod firmware;
mod fw_cfg;
mod initrd;

use core::ptr::null_mut;

use r_efi::efi::{Boolean, Handle, Status, SystemTable};
use r_efi::protocols::loaded_image;

use firmware::{Firmware, Problem, check};
use fw_cfg::{FwCfg, Item};

/// OVMF puts this before the command line if there is an initrd, and so does this program.
const INITRD_OPTION: &[u8] = b"initrd=initrd ";

#[unsafe(no_mangle)]
extern "efiapi" fn efi_main(image: Handle, table: &'static SystemTable) -> Status {
    let firmware = Firmware::new(table);
    match start_kernel(firmware, image) {
        // OVMF goes on to boot a disk.
        Ok(()) => Status::NOT_FOUND,
        // This must not return, because OVMF would unload the code that offers the initrd.
        Err(problem) => firmware.stop(problem),
    }
}

/// Returns `Ok` only if QEMU has no kernel.
fn start_kernel(firmware: Firmware, own_image: Handle) -> Result<(), Problem> {
    let mut fw_cfg = FwCfg::open(firmware)?;
    let Some(kernel) = fw_cfg.kernel()? else {
        return fw_cfg.close();
    };
    let (command_line, initrd) = (
        fw_cfg.read([Item::COMMAND_LINE])?,
        fw_cfg.read([Item::INITRD])?,
    );
    fw_cfg.close()?;
    let options = load_options(firmware, command_line, !initrd.is_empty())?;

    let (services, mut image, mut loaded) = (firmware.services(), null_mut(), null_mut());
    // SAFETY: each pointer is to live memory of the given size, and `kernel` is not used after it is
    // freed. `HandleProtocol` gives the structure of that GUID, and the options are never freed.
    unsafe {
        let (start, size) = (kernel.as_mut_ptr().cast(), kernel.len());
        let status = (services.load_image)(
            Boolean::FALSE,
            own_image,
            null_mut(),
            start,
            size,
            &mut image,
        );
        check(status, "the kernel is no UEFI program, or does not fit")?;
        (services.free_pool)(start);
        let status =
            (services.handle_protocol)(image, &mut { loaded_image::PROTOCOL_GUID }, &mut loaded);
        check(status, "the kernel was not loaded")?;
        let loaded = &mut *loaded.cast::<loaded_image::Protocol>();
        (loaded.load_options, loaded.load_options_size) =
            (options.as_mut_ptr().cast(), options.len() as u32);
        if !initrd.is_empty() {
            initrd::offer(firmware, initrd)?;
        }
        (services.start_image)(image, null_mut(), null_mut());
    }
    Err("the kernel has failed to start")
}

/// The command line in UTF-16. It always has its final zero, so that Linux's stub always measures it,
/// and the initrd's digest cannot pass for a command line's.
fn load_options(
    firmware: Firmware,
    line: &[u8],
    has_initrd: bool,
) -> Result<&'static mut [u8], Problem> {
    const MAX_LENGTH: usize = 1 << 16;
    let line = line.strip_suffix(&[0]).unwrap_or(line);
    let prefix = if has_initrd { INITRD_OPTION } else { &[] };
    if line.len() > MAX_LENGTH {
        return Err("the command line is too long");
    }
    let options = firmware.allocate(2 * (prefix.len() + line.len() + 1))?;
    for (unit, &byte) in options.iter_mut().step_by(2).zip(prefix.iter().chain(line)) {
        *unit = byte;
    }
    Ok(options)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

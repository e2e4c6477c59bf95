//! QEMU's fw_cfg device, from which the emulator gets its inputs.

use x86_64::instructions::port::Port;
use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::arena::Arena;

const ITEM_CPU_COUNT: u16 = 0x05;
const ITEM_DIRECTORY: u16 = 0x19;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct DirectoryEntry {
    size: U32,
    item: U16,
    _reserved: u16,
    name: [u8; 56],
}

#[derive(FromBytes)]
#[repr(C)]
struct Transfer {
    control: U32,
    length: U32,
    address: U64,
}

fn select(item: u16) {
    // SAFETY: the selector only chooses what the next read returns.
    unsafe { Port::new(0x510).write(item) }
}

fn read<T: FromBytes + IntoBytes>() -> T {
    let mut value = T::new_zeroed();
    // SAFETY: reading the data port touches no memory.
    value
        .as_mut_bytes()
        .fill_with(|| unsafe { Port::new(0x511).read() });
    value
}

/// The number of processors.
pub fn cpu_count() -> usize {
    select(ITEM_CPU_COUNT);
    read::<u16>().into()
}

/// Reads a whole file, or returns `None` if QEMU was not given it.
pub fn file(arena: &mut Arena, name: &str) -> Option<&'static [u8]> {
    const READ: u32 = 2;
    select(ITEM_DIRECTORY);
    let entry = (0..read::<U32>().get())
        .map(|_| read::<DirectoryEntry>())
        .find(|entry| entry.name.split(|&byte| byte == 0).next() == Some(name.as_bytes()))?;

    let contents = arena.slice::<u8>(entry.size.get() as usize);
    let transfer: *mut Transfer = arena.value();
    select(entry.item.get());
    // SAFETY: both buffers are ours and identity-mapped below 4 GiB. QEMU completes the
    // transfer before the OUT returns.
    unsafe {
        let address = (contents.as_mut_ptr() as u64).into();
        transfer.write_volatile(Transfer {
            control: READ.into(),
            length: entry.size,
            address,
        });
        core::arch::asm!("out dx, eax", in("dx") 0x518, in("eax") (transfer as u32).to_be());
    }
    Some(contents)
}

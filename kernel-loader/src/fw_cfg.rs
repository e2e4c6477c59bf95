//! QEMU's fw_cfg device, through its DMA interface (docs/specs/fw_cfg.rst in QEMU).
//!
//! The host writes into a shared buffer, and each byte is copied from there to private memory once.

use core::arch::asm;
use core::ffi::c_void;
use core::ptr::null_mut;

use r_efi::efi::{self, Guid, Status};

use crate::firmware::{Firmware, Problem, check};

const DMA_PORT: u16 = 0x514;
const DIRECTORY: u16 = 0x19;
// The bits of a request's control word.
const READ: u32 = 2;
const SELECT: u32 = 8;

const PAGE_SIZE: usize = 4096;
/// The shared buffer has a page for the request, and then the data.
const BUFFER_PAGES: usize = 65;

/// The keys of an item's size and of its data.
pub struct Item(u16, u16);

impl Item {
    pub const INITRD: Self = Self(0x0B, 0x12);
    pub const COMMAND_LINE: Self = Self(0x14, 0x15);
    const KERNEL_SETUP: Self = Self(0x17, 0x18);
    const KERNEL_REST: Self = Self(0x08, 0x11);
}

/// EDKII_IOMMU_PROTOCOL, through which OVMF shares memory with the host.
#[repr(C)]
struct Iommu {
    _revision: u64,
    _set_attribute: usize,
    map: unsafe extern "efiapi" fn(
        &Self,
        u32,
        *mut u8,
        &mut usize,
        &mut u64,
        &mut *mut c_void,
    ) -> Status,
    unmap: unsafe extern "efiapi" fn(&Self, *mut c_void) -> Status,
    allocate: unsafe extern "efiapi" fn(&Self, u32, u32, usize, &mut *mut u8, u64) -> Status,
    free: unsafe extern "efiapi" fn(&Self, usize, *mut u8) -> Status,
}

const IOMMU: Guid = Guid::from_fields(
    0x4E93_9DE9,
    0xD948,
    0x4B0F,
    0x88,
    0xED,
    &[0xE6, 0xE1, 0xCE, 0x51, 0x7C, 0x1E],
);
/// EdkiiIoMmuOperationBusMasterCommonBuffer, for which the host's address is our own.
const COMMON_BUFFER: u32 = 2;
const NO_BUFFER: Problem = "OVMF gives no shared memory";

pub struct FwCfg {
    firmware: Firmware,
    iommu: &'static Iommu,
    buffer: *mut u8,
    mapping: *mut c_void,
}

impl FwCfg {
    pub fn open(firmware: Firmware) -> Result<Self, Problem> {
        let (mut iommu, mut buffer, mut mapping) = (null_mut(), null_mut(), null_mut());
        let mut size = BUFFER_PAGES * PAGE_SIZE;
        // SAFETY: `LocateProtocol` gives the structure of that GUID, which OVMF never removes. The
        // buffer that is mapped is the one that has just been allocated.
        unsafe {
            check(
                (firmware.services().locate_protocol)(&mut { IOMMU }, null_mut(), &mut iommu),
                NO_BUFFER,
            )?;
            let iommu = &*iommu.cast::<Iommu>();
            let (anywhere, kind) = (efi::ALLOCATE_ANY_PAGES, efi::BOOT_SERVICES_DATA);
            check(
                (iommu.allocate)(iommu, anywhere, kind, BUFFER_PAGES, &mut buffer, 0),
                NO_BUFFER,
            )?;
            check(
                (iommu.map)(
                    iommu,
                    COMMON_BUFFER,
                    buffer,
                    &mut size,
                    &mut 0,
                    &mut mapping,
                ),
                NO_BUFFER,
            )?;
            Ok(Self {
                firmware,
                iommu,
                buffer,
                mapping,
            })
        }
    }

    pub fn close(self) -> Result<(), Problem> {
        // SAFETY: these undo `open`, and `self` is gone afterwards.
        unsafe {
            check((self.iommu.unmap)(self.iommu, self.mapping), NO_BUFFER)?;
            check(
                (self.iommu.free)(self.iommu, BUFFER_PAGES, self.buffer),
                NO_BUFFER,
            )
        }
    }

    /// The kernel, if there is one. From version 10 on, QEMU has it as a file too. That one comes
    /// first, because QEMU changes the header in the two older items, unless the guest is SEV's.
    pub fn kernel(&mut self) -> Result<Option<&'static mut [u8]>, Problem> {
        let mut entry = [0; 64];
        for _ in 0..u32::from_be_bytes(self.word(DIRECTORY)?) {
            self.fill(None, &mut entry)?;
            let [a, b, c, d, high, low, _, _, name @ ..] = entry;
            if name.starts_with(b"etc/boot/kernel\0") {
                let kernel = self
                    .firmware
                    .allocate(u32::from_be_bytes([a, b, c, d]) as usize)?;
                self.fill(Some(u16::from_be_bytes([high, low])), kernel)?;
                return Ok(Some(kernel));
            }
        }
        let kernel = self.read([Item::KERNEL_SETUP, Item::KERNEL_REST])?;
        Ok((!kernel.is_empty()).then_some(kernel))
    }

    /// The data of these items, one after the other.
    pub fn read<const N: usize>(&mut self, items: [Item; N]) -> Result<&'static mut [u8], Problem> {
        let mut sizes = [0; N];
        for (size, item) in sizes.iter_mut().zip(&items) {
            *size = u32::from_le_bytes(self.word(item.0)?) as usize;
        }
        let (data, mut offset) = (self.firmware.allocate(sizes.iter().sum())?, 0);
        for (size, item) in sizes.into_iter().zip(items) {
            self.fill(Some(item.1), &mut data[offset..][..size])?;
            offset += size;
        }
        Ok(data)
    }

    fn word(&mut self, key: u16) -> Result<[u8; 4], Problem> {
        let mut word = [0; 4];
        self.fill(Some(key), &mut word).map(|()| word)
    }

    /// Reads from the start of the item `key`, or else from where the last read has stopped.
    fn fill(&mut self, mut key: Option<u16>, into: &mut [u8]) -> Result<(), Problem> {
        let (request, data) = (
            self.buffer.cast::<[u32; 4]>(),
            self.buffer.wrapping_add(PAGE_SIZE),
        );
        for part in into.chunks_mut((BUFFER_PAGES - 1) * PAGE_SIZE) {
            let control = READ | key.take().map_or(0, |key| u32::from(key) << 16 | SELECT);
            let words = [
                control,
                part.len() as u32,
                (data as u64 >> 32) as u32,
                data as u32,
            ];
            // SAFETY: the request and the part each fit their place in the buffer, to which no
            // reference exists. Only the second write to the port starts the transfer, and QEMU
            // has finished it when that returns.
            unsafe {
                request.write_volatile(words.map(u32::to_be));
                for (port, half) in [
                    (DMA_PORT, (request as u64 >> 32) as u32),
                    (DMA_PORT + 4, request as u32),
                ] {
                    asm!("out dx, eax", in("dx") port, in("eax") half.to_be());
                }
                if request.read_volatile()[0] != 0 {
                    return Err("QEMU's fw_cfg device fails");
                }
                asm!("rep movsb", inout("rsi") data => _, inout("rdi") part.as_mut_ptr() => _, inout("rcx") part.len() => _);
            }
        }
        Ok(())
    }
}

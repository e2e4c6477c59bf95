//! Hiding QEMU's first processor, which must not run a guest beside other threads.
//!
//! Whenever any processor loads x87 state, QEMU clears a flag of its first processor without a
//! lock. The same word says whether nested page tables are on, so the write can undo that
//! processor's VMRUN or exit. QEMU therefore gets one processor more than the guest has, and
//! the guest is told that the first is absent.
//!
//! A guest may take its boot vCPU's APIC ID to be 0, as it is under KVM. For such a guest QEMU
//! runs all processors in one thread, where there is no race, and none is hidden.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use crate::Machine;
use crate::memory::Memory;

const HOTPLUG_SELECTOR: u16 = 0xCD8;
const HOTPLUG_STATUS: u16 = 0xCDC;
const DMA_ADDRESS_HIGH: u16 = 0x514;
const DMA_ADDRESS_LOW: u16 = 0x518;

static SELECTED_CPU: AtomicU32 = AtomicU32::new(0);
static TRANSFER_HIGH: AtomicU32 = AtomicU32::new(0);

/// Corrects what the guest reads from a port. OVMF and ACPI ask the hotplug registers which
/// processors are present.
pub fn after_read(machine: &Machine, port: u16, value: u32) -> u32 {
    const PRESENT: u32 = 1;
    let hide = port == HOTPLUG_STATUS && SELECTED_CPU.load(Relaxed) < machine.apic_ids.start;
    if hide { value & !PRESENT } else { value }
}

/// Follows the guest's writes to ports. Linux learns of processors from the ACPI tables, which
/// OVMF gets by a transfer from fw_cfg.
pub fn after_write(machine: &Machine, port: u16, value: u32) {
    match port {
        HOTPLUG_SELECTOR => SELECTED_CPU.store(value, Relaxed),
        DMA_ADDRESS_HIGH => TRANSFER_HIGH.store(u32::from_be(value), Relaxed),
        DMA_ADDRESS_LOW if machine.apic_ids.start != 0 => {
            let high = u64::from(TRANSFER_HIGH.swap(0, Relaxed));
            disable_in_madt(
                &machine.memory.lock(),
                high << 32 | u64::from(u32::from_be(value)),
            );
        }
        _ => {}
    }
}

fn shared_byte(memory: &Memory, address: u64) -> Option<*mut u8> {
    memory.shared(address).and(memory.ram(address)).ok()
}

fn read<T: FromBytes + IntoBytes>(memory: &Memory, address: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    for (offset, byte) in (0..).zip(value.as_mut_bytes()) {
        // SAFETY: `shared_byte` points into the guest's memory.
        *byte = unsafe { shared_byte(memory, address.checked_add(offset)?)?.read_volatile() };
    }
    Some(value)
}

/// If the transfer fetched the ACPI tables, disables their first processor. OVMF
/// computes their checksums afterwards.
fn disable_in_madt(memory: &Memory, transfer: u64) -> Option<()> {
    const FIRST_PROCESSOR_FLAGS: u64 = 48;
    let (length, start): (U32, U64) = (
        read(memory, transfer.checked_add(4)?)?,
        read(memory, transfer + 8)?,
    );
    let mut table = start.get();
    if read::<[u8; 4]>(memory, table)? != *b"FACS" {
        return None;
    }
    while read::<[u8; 4]>(memory, table)? != *b"APIC" {
        table += u64::from(read::<u32>(memory, table + 4).filter(|&size| size != 0)?);
        if table + FIRST_PROCESSOR_FLAGS >= start.get() + u64::from(length.get()) {
            return None;
        }
    }
    // SAFETY: as in `read`.
    unsafe { shared_byte(memory, table + FIRST_PROCESSOR_FLAGS)?.write_volatile(0) };
    Some(())
}

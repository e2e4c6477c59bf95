//! The guest's writes that can change QEMU's memory map. [`remap`] says why they need care.
//!
//! All ports are intercepted anyway. The memory-mapped configuration space is mapped read-only,
//! so a write to it raises #VC, as all MMIO does on hardware, and comes back as a GHCB request.

use core::ops::Range;

use snp::ghcb::PortAccess;

use super::page::{Refusal, Request, number};
use crate::Machine;
use crate::host::{pci, remap};
use crate::vcpu::mailbox::Mailbox;

/// Among the devices that `nestedsgx run` gives a VM, these ports alone can map or unmap memory.
/// Others, such as 0xCD8, change the map of ports, for which QEMU keeps no TLB.
const REMAPPING_PORTS: [Range<u16>; 3] = [
    pci::DATA_PORTS,
    // Ejects a PCI device: `hw/acpi/pcihp.c`.
    0xCC8..0xCCC,
    // Lays RAM over an option ROM: `hw/i386/vapic.c`.
    0x7E..0x80,
];

/// Whether a write of this kind must go through [`Machine::write_alone`].
pub fn may_remap(access: PortAccess) -> bool {
    let mut ports = (0..access.size).map(|byte| access.port.wrapping_add(byte.into()));
    ports.any(|port| REMAPPING_PORTS.iter().any(|range| range.contains(&port)))
}

impl Machine {
    /// Makes a write that may change the map, while all other vCPUs are held.
    pub(super) fn write_alone(&self, write: impl FnOnce()) {
        // This lock also makes such writes take turns.
        let mut memory = self.memory.lock();
        let hold = remap::Hold::new(|| Mailbox::rest_all(self.mailboxes));
        let ecam = hold.change_map(|| {
            write();
            pci::ecam(memory.trapped_writes())
        });
        // Within the hold, so that no vCPU can write to a new place before that is trapped.
        memory.trap_writes(ecam);
        drop(hold);
        Mailbox::wake_all(self.mailboxes);
    }

    /// Serves the request to write `length` bytes to a device's memory.
    pub(super) fn mmio_write(
        &self,
        request: &Request,
        address: u64,
        length: u64,
    ) -> Result<(), Refusal> {
        let memory = self.memory.lock();
        let is_whole_register = matches!(length, 1 | 2 | 4 | 8) && address.is_multiple_of(length);
        if !is_whole_register || !memory.is_trapped(address) {
            return Err(Refusal::Input);
        }
        let value = number(request.scratch_bytes(&memory, length)?);
        drop(memory);

        // SAFETY: the address is aligned, and a device's. It is below 64 GiB, as all of PCIEXBAR's
        // are, and so the emulator's identity map covers it.
        self.write_alone(|| unsafe {
            match length {
                1 => (address as *mut u8).write_volatile(value as u8),
                2 => (address as *mut u16).write_volatile(value as u16),
                4 => (address as *mut u32).write_volatile(value as u32),
                _ => (address as *mut u64).write_volatile(value),
            }
        });
        Ok(())
    }
}

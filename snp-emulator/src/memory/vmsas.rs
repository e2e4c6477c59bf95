//! The pages that are VMSAs, and which of them are running.

use snp::vmsa::{LAUNCH_VMSA_ADDRESS, Vmsa};

use super::rmp::Entry;
use super::{C_BIT, Denied, Memory, View};
use crate::vcpu::mailbox::Mailbox;

impl Memory {
    /// The VMSA at an address, if the RMP lets that page run.
    pub fn vmsa(&mut self, address: u64) -> Option<*mut Vmsa> {
        if address == LAUNCH_VMSA_ADDRESS {
            return Some(self.launch_vmsa.as_mut_ptr().cast());
        }
        let page = self.ram(address).ok()?;
        (self.is_validated(address) && self.entry(address).is(Entry::VMSA)).then_some(page.cast())
    }

    /// The APIC ID of the vCPU that is running the VMSA at `address`, if one is.
    pub fn runner(&self, address: u64) -> Option<u32> {
        let index = (self.mailboxes.iter()).position(|mailbox| mailbox.is_running(address));
        index.map(|apic_id| apic_id as u32)
    }

    /// Records that the vCPU of `mailbox` runs a VMSA, and makes VMPL0's writes to it fault.
    ///
    /// No TLB is flushed, which would cost every other vCPU an exit at each VMPL switch. So a vCPU
    /// that has touched the page since its own last exit can still write it.
    pub fn begin_run(&mut self, mailbox: &Mailbox, vmsa: u64) {
        mailbox.set_running(Some(vmsa));
        self.remap_vmsa(vmsa);
    }

    /// Undoes [`Self::begin_run`].
    pub fn end_run(&mut self, mailbox: &Mailbox, vmsa: u64) {
        mailbox.set_running(None);
        self.remap_vmsa(vmsa);
    }

    fn remap_vmsa(&mut self, address: u64) {
        if address != LAUNCH_VMSA_ADDRESS {
            let leaf = self.leaf(View::main(0), address, true);
            self.tables.map_page(View::main(0), address | C_BIT, leaf);
        }
    }

    /// Refuses VMPL0's write to a page of RAM that is a running VMSA.
    pub fn check_vmsa_write(&self, vmpl: u8, address: u64) -> Result<(), Denied> {
        if vmpl == 0
            && self.entry(address).is(Entry::VMSA)
            && let Some(apic_id) = self.runner(address)
        {
            return Err(Denied::RunningVmsa { apic_id, address });
        }
        Ok(())
    }
}

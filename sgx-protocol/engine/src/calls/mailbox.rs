//! The monitor's half of the ticket protocol, which [`Mailbox`] describes.

use core::mem::offset_of;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::fence;

use nestedsgx_abi::exitless::Mailbox;
use svsm_api::address::Gpa;
use svsm_api::services::{GuestMemory, NotGuestMemory};
use zerocopy::IntoBytes;

const POSTED: u64 = offset_of!(Mailbox, posted) as u64;
const TAKEN: u64 = offset_of!(Mailbox, taken) as u64;
const ANSWERED: u64 = offset_of!(Mailbox, answered) as u64;

/// The tickets of the mailbox at the start of a page.
pub struct Tickets<'a, G> {
    memory: &'a G,
    mailbox: Gpa,
    /// The last ticket that was seen there.
    taken: u64,
}

impl<'a, G: GuestMemory> Tickets<'a, G> {
    pub fn open(memory: &'a G, mailbox: Gpa) -> Result<Self, NotGuestMemory> {
        Ok(Self {
            memory,
            mailbox,
            taken: memory.read_value(mailbox + TAKEN)?,
        })
    }

    /// Looks once. A new ticket is answered, after `serve` unless the guest has withdrawn it.
    pub fn poll(&mut self, serve: impl FnOnce()) -> Result<(), NotGuestMemory> {
        let ticket = self.posted()?;
        if ticket == 0 || ticket == self.taken {
            return Ok(());
        }
        self.taken = ticket;
        self.write(TAKEN, ticket)?;
        // Either this sees a withdrawal, or the guest sees the ticket taken.
        fence(SeqCst);
        if self.posted() == Ok(ticket) {
            serve();
        }
        self.write(ANSWERED, ticket)
    }

    fn posted(&self) -> Result<u64, NotGuestMemory> {
        self.memory.read_value(self.mailbox + POSTED)
    }

    fn write(&self, field: u64, ticket: u64) -> Result<(), NotGuestMemory> {
        (self.memory).write_guest(self.mailbox + field, ticket.as_bytes())
    }
}

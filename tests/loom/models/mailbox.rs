// The monitor's server, against a guest that posts an entry and withdraws it as `Mailbox` says.

use production::Tickets;
use svsm_api::address::Gpa;
use svsm_api::services::{GuestMemory, NotGuestMemory};

use crate::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, fence};
use crate::{Protected, race};

const MODELS: &[fn()] = &[an_entry_is_either_withdrawn_or_served];

const POSTED: u64 = 0;
const TAKEN: u64 = 64;
const ANSWERED: u64 = 72;
const TICKET: u64 = 7;

/// On x86-64, an ordinary load acquires and an ordinary store releases.
#[derive(Default)]
struct Page {
    words: [AtomicU64; 3],
    entry: Protected,
}

impl Page {
    fn word(&self, offset: u64) -> &AtomicU64 {
        let index = [POSTED, TAKEN, ANSWERED].iter().position(|&at| at == offset);
        &self.words[index.unwrap()]
    }
}

impl GuestMemory for Page {
    fn read_guest(&self, address: Gpa, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        into.copy_from_slice(&self.word(address.0).load(Acquire).to_ne_bytes());
        Ok(())
    }

    fn write_guest(&self, address: Gpa, from: &[u8]) -> Result<(), NotGuestMemory> {
        let value = u64::from_ne_bytes(from.try_into().unwrap());
        self.word(address.0).store(value, Release);
        Ok(())
    }
}

fn an_entry_is_either_withdrawn_or_served() {
    let server = |page: &Page| {
        let mut tickets = Tickets::open(page, Gpa(0)).unwrap();
        let mut served = 0;
        for _ in 0..2 {
            let serve = || {
                page.entry.write();
                served += 1;
            };
            tickets.poll(serve).unwrap();
        }
        assert!(served <= 1, "broken: an entry is served twice");
    };
    // The guest uses the entry again as soon as it has it back, in either way.
    let guest = |page: &Page| {
        page.entry.write();
        page.word(POSTED).store(TICKET, Release);
        loom::thread::yield_now();
        page.word(POSTED).store(0, Release);
        fence(SeqCst);
        let is_taken = page.word(TAKEN).load(Acquire) == TICKET;
        if !is_taken || page.word(ANSWERED).load(Acquire) == TICKET {
            page.entry.write();
        }
        is_taken
    };
    let (page, (), is_taken) = race(Page::default(), server, guest);
    let is_answered = page.word(ANSWERED).load(Acquire) == TICKET;
    assert!(is_answered || !is_taken, "broken: a ticket is never answered");
}

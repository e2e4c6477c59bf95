//! The log's state, and the ring of memory that holds the records which are not yet released.
//!
//! The monitor hashes a record in its own buffer and never reads the ring. So the head depends on
//! nothing that the guest or the host can take away.

use alloc::vec;
use alloc::vec::Vec;

use log_format::{Digest, FROM_GUEST, Head, Header, Key, MAX_BODY, Mark, TAG};
use snp::LARGE_PAGE_SIZE;
use svsm_api::address::{Gpa, page_parts};
use svsm_api::protocol::Error;
use svsm_api::services::{Crypto, LogMemory};
use zerocopy::{FromZeros, IntoBytes};

/// The ring has at most 1 GiB.
const MAX_BLOCKS: usize = 512;
/// The guest's records leave this many bytes free, so that it cannot crowd out the monitor's.
const RESERVE: u64 = 512;
// Where the header and the body lie in the bytes that are hashed.
const HEADER: usize = size_of::<Digest>();
const BODY: usize = HEADER + size_of::<Header>();

pub struct Ring {
    head: Head,
    /// The 2 MiB blocks of the ring, in order. Byte N of the log is at N modulo their total size.
    blocks: Vec<Gpa>,
    /// The chain's value and then the next record, as they are hashed.
    draft: Vec<u8>,
}

impl Ring {
    /// Takes all the heap that the log ever needs.
    pub fn new() -> Self {
        Self {
            head: Head {
                tag: TAG,
                ..Head::new_zeroed()
            },
            blocks: Vec::with_capacity(MAX_BLOCKS),
            draft: vec![0; BODY + MAX_BODY],
        }
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn open(&mut self, monitor: &impl Crypto, key: Key) -> Result<(), Error> {
        let head = &mut self.head;
        if head.is_open() {
            return Err(Error::INVALID_REQUEST);
        }
        monitor.random(&mut head.id);
        (head.key, head.released.chain, head.end.chain) = (key, head.id, head.id);
        Ok(())
    }

    /// Adds a block. That would move records, so the log must not have any yet.
    pub fn grow(&mut self, monitor: &impl LogMemory, block: Gpa) -> Result<(), Error> {
        if self.head.end.records != 0 || self.blocks.len() == MAX_BLOCKS {
            return Err(Error::INVALID_REQUEST);
        }
        monitor.take_for_log(block)?;
        self.blocks.push(block);
        self.head.capacity += LARGE_PAGE_SIZE;
        Ok(())
    }

    /// Room for the body of the next record, unless that is too long.
    pub fn draft(&mut self, length: u16) -> Option<&mut [u8]> {
        self.draft[BODY..].get_mut(..length.into())
    }

    /// Stores the record whose body is in [`Self::draft`]. This fails if the ring is full, or if
    /// the host has taken a page of it. A part of the record may then lie beyond the log's end.
    #[must_use]
    pub fn store_draft<M: LogMemory + Crypto>(
        &mut self,
        monitor: &M,
        cpu: &mut M::Cpu,
        origin: u16,
        length: u16,
    ) -> bool {
        let (head, hashed) = (
            &mut self.head,
            &mut self.draft[..BODY + usize::from(length)],
        );
        let header = Header {
            number: head.end.records,
            refused: head.refused,
            origin: origin.into(),
            length: length.into(),
        };
        hashed[..HEADER].copy_from_slice(&head.end.chain);
        hashed[HEADER..BODY].copy_from_slice(header.as_bytes());

        let record = &hashed[HEADER..];
        let bytes = head.end.bytes + record.len() as u64;
        let reserve = if origin == FROM_GUEST { RESERVE } else { 0 };
        let is_stored = bytes - head.released.bytes + reserve <= head.capacity
            && page_parts(head.end.bytes.get(), record.len()).all(|(offset, part)| {
                let block = self.blocks[(offset / LARGE_PAGE_SIZE) as usize % self.blocks.len()];
                (monitor.write_log(block + offset % LARGE_PAGE_SIZE, &record[part])).is_ok()
            });
        if is_stored {
            head.end = Mark {
                records: head.end.records + 1,
                bytes,
                chain: monitor.digest(cpu, hashed),
            };
        }
        is_stored
    }

    /// The guest chooses `count`, so the sum must not wrap around and hide refusals.
    pub fn count_refused(&mut self, count: u64) {
        self.head.refused = self.head.refused.get().saturating_add(count).into();
    }

    /// Frees the space before a mark that the collector has signed. A replay changes nothing.
    pub fn release(&mut self, mark: Mark) -> Result<(), Error> {
        if mark.bytes > self.head.end.bytes {
            return Err(Error::INVALID_PARAMETER);
        }
        if mark.bytes > self.head.released.bytes {
            self.head.released = mark;
        }
        Ok(())
    }
}

//! A request on the GHCB page: its fields, and the answer.

use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use snp::PAGE_SIZE;
use snp::ghcb::{Field, word};

use crate::memory::{Memory, SharedPage};
use crate::vcpu::Vcpu;

/// Why the host does not serve a request. All but the last are the specification's codes.
#[derive(Clone, Copy)]
pub enum Refusal {
    Usage = 2,
    ScratchArea = 3,
    MissingInput = 4,
    Input = 5,
    UnknownEvent = 6,
    /// The instruction that the request stands for raises #GP.
    GeneralProtection,
}

/// A request being served.
pub struct Request {
    page: SharedPage,
    given: u128,
    answered: u128,
}

impl Request {
    /// An input, which the guest must have marked valid.
    pub fn get(&self, field: Field) -> Result<u64, Refusal> {
        let given = self.given & field.valid_bit() != 0;
        given
            .then(|| self.page[field.word()].load(Relaxed))
            .ok_or(Refusal::MissingInput)
    }

    /// Sets an output.
    pub fn set(&mut self, field: Field, value: u64) {
        self.page[field.word()].store(value, Relaxed);
        self.answered |= field.valid_bit();
    }

    /// The scratch area as words, up to the end of its page.
    pub fn scratch_words(&self, memory: &Memory) -> Result<&'static [AtomicU64], Refusal> {
        let address = self.get(Field::Scratch)?;
        let page = memory
            .shared(address)
            .ok()
            .filter(|_| address.is_multiple_of(8));
        Ok(&page.ok_or(Refusal::ScratchArea)?[(address % PAGE_SIZE / 8) as usize..])
    }

    /// The first `length` bytes of the scratch area.
    pub fn scratch_bytes(
        &self,
        memory: &Memory,
        length: u64,
    ) -> Result<&'static [AtomicU8], Refusal> {
        let words = self.scratch_words(memory)?;
        // SAFETY: the same memory, seen as narrower atomics.
        let bytes =
            unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
        bytes.get(..length as usize).ok_or(Refusal::ScratchArea)
    }
}

/// The little-endian number in up to eight bytes of a scratch area.
pub fn number(bytes: &[AtomicU8]) -> u64 {
    (bytes.iter()).rfold(0, |value, byte| value << 8 | u64::from(byte.load(Relaxed)))
}

impl Vcpu {
    pub(super) fn page_request(&mut self, address: u64) {
        const RAISE: u64 = 1;
        const MALFORMED: u64 = 2;
        const GENERAL_PROTECTION: u64 = 0x8000_0B0D;
        if self.plane().ghcb_page != Some(address) {
            self.stop_at(format_args!(
                "the GHCB at {address:#x} is not the registered one"
            ));
        }
        let page = self.machine.memory.lock().shared(address);
        let page =
            page.unwrap_or_else(|why| self.stop_at(format_args!("cannot read the GHCB: {why}")));
        let [low, high] = [0, 1].map(|half| u128::from(page[word::VALID + half].load(Relaxed)));
        let mut request = Request {
            page,
            given: high << 64 | low,
            answered: 0,
        };

        let outcome = match page[word::TRAILER].load(Relaxed) >> 32 {
            0 => self.serve(&mut request),
            _ => Err(Refusal::Usage),
        };
        let (info1, info2) = match outcome {
            Ok(info2) => (0, info2),
            Err(Refusal::GeneralProtection) => (RAISE, GENERAL_PROTECTION),
            Err(refusal) => (MALFORMED, refusal as u64),
        };
        request.set(Field::Info1, info1);
        request.set(Field::Info2, info2);
        page[word::VALID].store(request.answered as u64, Relaxed);
        page[word::VALID + 1].store((request.answered >> 64) as u64, Relaxed);
    }
}

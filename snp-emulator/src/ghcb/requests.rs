//! Guest requests: the host's part in carrying messages to the firmware and back.

use core::num::NonZeroU64;
use core::sync::atomic::Ordering::Relaxed;

use snp::PAGE_SIZE;
use snp::ghcb::Field;
use snp::message::Message;
use snp::request::{ReportRequest, host_error};
use snp_firmware::Firmware;
use zerocopy::{IntoBytes, transmute};

use super::page::{Refusal, Request};
use crate::memory::SharedPage;
use crate::vcpu::Vcpu;
use crate::{misbehave, stats};

/// The firmware, and what the host keeps beside it.
pub struct Relay {
    firmware: Firmware,
    /// The certificate table, or nothing.
    certificates: &'static [u8],
    /// One request in this many is throttled, starting with the first.
    throttle: Option<NonZeroU64>,
    requests: u64,
}

impl Relay {
    /// A relay that has seen no request.
    pub fn new(
        firmware: Firmware,
        certificates: &'static [u8],
        throttle: Option<NonZeroU64>,
    ) -> Self {
        Self {
            firmware,
            certificates,
            throttle,
            requests: 0,
        }
    }

    fn throttles(&mut self) -> bool {
        let earlier = self.requests;
        self.requests += 1;
        self.throttle.is_some_and(|period| earlier % period == 0)
    }
}

impl Vcpu {
    /// Serves a plain or an extended request, and returns its second exit information.
    pub(super) fn guest_request(
        &mut self,
        request: &mut Request,
        extended: bool,
    ) -> Result<u64, Refusal> {
        let (from, to) = (request.get(Field::Info1)?, request.get(Field::Info2)?);
        if from == to {
            return Err(Refusal::Input);
        }
        let (from, to) = (self.shared_page(from)?, self.shared_page(to)?);
        let message: Message = transmute!(from.each_ref().map(|word| word.load(Relaxed)));

        let mut relay = self.machine.relay.lock();
        if relay.throttles() {
            stats::THROTTLED_REQUESTS.count();
            return Ok(host_error::THROTTLED);
        }
        if extended && message.envelope().kind == ReportRequest::KIND {
            let (buffer, offered) = (request.get(Field::Rax)?, request.get(Field::Rbx)?);
            let pages = relay.certificates.chunks(PAGE_SIZE as usize);
            if offered < pages.len() as u64 {
                request.set(Field::Rbx, pages.len() as u64);
                return Ok(host_error::SHORT_BUFFER);
            }
            // A page of zeros is the table of a host without certificates.
            let empty = (pages.len() == 0 && offered != 0).then_some(&[][..]);
            for (index, contents) in (0..).zip(pages.chain(empty)) {
                let address = buffer.checked_add(index * PAGE_SIZE);
                fill(self.shared_page(address.ok_or(Refusal::Input)?)?, contents);
            }
        }
        match relay.firmware.serve(message) {
            Ok(mut reply) => {
                if self.in_plane_zero() {
                    misbehave::answers::firmware_reply(&mut reply);
                }
                fill(to, reply.as_bytes());
                Ok(0)
            }
            Err(status) => Ok(status.0.into()),
        }
    }

    fn shared_page(&self, address: u64) -> Result<SharedPage, Refusal> {
        let page = self.machine.memory.lock().shared(address).ok();
        page.filter(|_| address.is_multiple_of(PAGE_SIZE))
            .ok_or(Refusal::Input)
    }
}

/// Writes `bytes` to the start of a page, and zeros to the rest.
fn fill(page: SharedPage, bytes: &[u8]) {
    let mut words = [0u64; 512];
    words.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
    for (slot, word) in page.iter().zip(words) {
        slot.store(word, Relaxed);
    }
}

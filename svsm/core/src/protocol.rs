//! The SVSM core protocol: decoding its calls.

use core::ops::RangeInclusive;

use snp::PAGE_SIZE;
use snp::svsm::{CORE_PROTOCOL, CORE_VERSION, Error, PvalidateEntry, PvalidateHeader, call};
use zerocopy::IntoBytes;

use crate::Hardware;
use crate::vcpus::{Call, Guest, Register};

/// How much one PVALIDATE call works on before it asks to be called again.
const BYTES_PER_CALL: u64 = 16 << 20;

/// A further protocol's number, and the versions of it that the monitor speaks.
pub type Protocol = (u32, RangeInclusive<u32>);

impl<H: Hardware> Guest<'_, H> {
    /// Serves a call of the core protocol on the vCPU with index `cpu`.
    pub fn core_call(
        &self,
        cpu: usize,
        number: u32,
        call: &Call<H>,
        others: &[Protocol],
    ) -> Result<(), Error> {
        let rcx = call.register(Register::Rcx);
        match number {
            call::REMAP_CA => self.remap_calling_area(cpu, rcx),
            call::PVALIDATE => self.pvalidate_list(rcx),
            call::CREATE_VCPU => self.create_vcpu(
                call.register(Register::R8) as u32,
                rcx,
                call.register(Register::Rdx),
            ),
            call::DELETE_VCPU => self.delete_vcpu(rcx),
            call::QUERY_PROTOCOL => {
                let core = (CORE_PROTOCOL, 1..=CORE_VERSION);
                let found = others.iter().chain([&core]).find(|(protocol, versions)| {
                    u64::from(*protocol) == rcx >> 32 && versions.contains(&(rcx as u32))
                });
                let answer = found.map_or(0, |(_, versions)| {
                    u64::from(*versions.end()) << 32 | u64::from(*versions.start())
                });
                call.set_register(Register::Rcx, answer);
                Ok(())
            }
            // Bit 0 asks whether there is a virtual top of memory. There is none.
            call::CONFIGURE_VTOM if rcx & 1 != 0 => {
                call.set_register(Register::Rcx, 0);
                Ok(())
            }
            call::CONFIGURE_VTOM => Err(Error::INVALID_REQUEST),
            _ => Err(Error::UNSUPPORTED_CALL),
        }
    }

    fn pvalidate_list(&self, list: u64) -> Result<(), Error> {
        if !list.is_multiple_of(8) {
            return Err(Error::INVALID_PARAMETER);
        }
        let mut header: PvalidateHeader = self.memory.read_value(list)?;
        let room = (PAGE_SIZE - list % PAGE_SIZE) / 8 - 1;
        if header.next >= header.count || u64::from(header.count) > room {
            return Err(Error::INVALID_PARAMETER);
        }

        let mut budget = BYTES_PER_CALL;
        let outcome = (header.next..header.count).try_for_each(|index| {
            let entry = self.memory.read_value(list + 8 + 8 * u64::from(index))?;
            let entry = PvalidateEntry::decode(entry).ok_or(Error::INVALID_PARAMETER)?;
            budget = budget
                .checked_sub(entry.size.bytes())
                .ok_or(Error::INCOMPLETE)?;
            self.memory.pvalidate(entry)?;
            header.next += 1;
            Ok(())
        });
        self.memory.write(list, header.as_bytes()).and(outcome)
    }
}

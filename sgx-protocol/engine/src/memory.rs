//! An enclave's memory as a thread sees it, and why an access to it faults.

use sgx_isa::PageType;

use crate::arch::{LOWER_HALF_END, PAGE_SIZE, load, page_offset, page_start};
use crate::engine::Engine;
use crate::epcm::Rights;
use crate::exception::{Exception, Obstacle};
use crate::platform::{Access, EpcPage, Frame, Platform};
use crate::space::Space;

pub struct Memory<'a, P: Platform> {
    pub engine: &'a Engine<P>,
    pub space: &'a Space<P>,
    /// Any number. The driver says that it is the page of the last #PF.
    pub fault_page: EpcPage,
}

impl<P: Platform> Memory<'_, P> {
    fn translate(&self, linear: u64) -> Option<(Frame, Access)> {
        let platform = &self.engine.platform;
        (linear < LOWER_HALF_END)
            .then(|| platform.translate(&self.space.tables, page_start(linear)))?
    }

    /// The enclave's page at `linear`, if the thread may access it as `wanted`.
    pub fn page(&self, linear: u64, wanted: Rights) -> Result<EpcPage, Exception> {
        if !self.space.layout.contains(linear) {
            return Err(Exception::GP);
        }
        match self.translate(linear) {
            Some((Frame::Epc(page), access)) if Rights::from(access).allow(wanted) => Ok(page),
            _ => Err(self.fault(linear, wanted)),
        }
    }

    /// The page of an ENCLU leaf's operand, which lies in no other page because
    /// it is no larger than its alignment.
    pub fn operand(&self, linear: u64, align: u64, wanted: Rights) -> Result<EpcPage, Exception> {
        if !linear.is_multiple_of(align) {
            return Err(Exception::GP);
        }
        self.page(linear, wanted)
    }

    /// A byte of code. Even one that has just run can fault, since the driver
    /// may unmap it at any time; the instruction then runs again.
    pub fn fetch(&self, linear: u64) -> Result<u8, Exception> {
        let page = self.page(linear, Rights::EXECUTE)?;
        Ok(load(&self.engine.platform, page, page_offset(linear)))
    }

    /// Whether the code at `linear` is `opcode`. The next page is touched only if
    /// all of the opcode before it matches.
    pub fn is_code<const N: usize>(&self, linear: u64, opcode: [u8; N]) -> Result<bool, Exception> {
        if page_offset(linear) + N <= PAGE_SIZE {
            let page = self.page(linear, Rights::EXECUTE)?;
            return Ok(opcode == load::<[u8; N]>(&self.engine.platform, page, page_offset(linear)));
        }
        for (index, byte) in (0..).zip(opcode) {
            if self.fetch(linear.wrapping_add(index))? != byte {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What SGX raises for an access that the shadow tables did not allow.
    pub fn fault(&self, linear: u64, wanted: Rights) -> Exception {
        if wanted == Rights::EXECUTE && !self.space.layout.contains(linear) {
            return Exception::GP;
        }
        let (page, obstacle) = match self.translate(linear) {
            Some((Frame::Epc(page), _)) => (page, Obstacle::Mapping),
            Some((Frame::Guest(_), _)) => (self.fault_page, Obstacle::Mapping),
            None => (self.fault_page, Obstacle::NotMapped),
        };
        let forbidden = self
            .engine
            .epcm
            .get(self.space.enclave, page)
            .is_some_and(|entry| {
                entry.page_type != PageType::Secs
                    && entry.linear == page_start(linear)
                    && !entry.rights.allow(wanted)
            });
        Exception::page_fault(
            linear,
            wanted,
            if forbidden { Obstacle::Epcm } else { obstacle },
        )
    }
}

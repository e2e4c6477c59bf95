//! An enclave's memory as a thread sees it, and why an access to it faults.

use sgx_isa::PageType;

use crate::arch::{LOWER_HALF_END, PAGE_SIZE, load, page_offset, page_start};
use crate::engine::Engine;
use crate::epcm::{Entry, Pin};
use crate::exception::{Exception, Obstacle};
use crate::platform::{Access, EpcPage, Frame, Platform};
use crate::secinfo::Rights;
use crate::space::Space;

pub struct Memory<'a, P: Platform> {
    pub engine: &'a Engine<P>,
    pub space: &'a Space<P>,
    /// Any number. The driver says that it is the page of the last #PF.
    pub fault_page: EpcPage,
}

impl<P: Platform> Clone for Memory<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Memory<'_, P> {}

impl<'a, P: Platform> Memory<'a, P> {
    #[inline(always)]
    fn translate(&self, linear: u64) -> Option<(Frame, Access)> {
        let platform = &self.engine.platform;
        (linear < LOWER_HALF_END)
            .then(|| platform.translate(&self.space.tables, page_start(linear)))?
    }

    /// The enclave's page at `linear`, if the thread may access it as `wanted`.
    #[inline(always)]
    pub fn pin(&self, linear: u64, wanted: Rights) -> Option<Pin<'a>> {
        match self.translate(linear)? {
            (Frame::Epc(page), access) if Rights::from(access).allow(wanted) => {
                // Since the lookup, the page may have been freed and given out again.
                (self.engine.epcm).pin(self.space.enclave, page, PageType::Reg, linear, wanted)
            }
            _ => None,
        }
    }

    /// The same, or what SGX raises.
    pub fn page(&self, linear: u64, wanted: Rights) -> Result<Pin<'a>, Exception> {
        if !self.space.layout.contains(linear) {
            return Err(Exception::GP);
        }
        (self.pin(linear, wanted)).ok_or_else(|| self.fault(linear, wanted))
    }

    /// The page that is mapped at `linear`, or else the one that the driver names, if it is there.
    fn entry(&self, linear: u64) -> Option<(EpcPage, Entry)> {
        let page = match self.translate(linear) {
            Some((Frame::Epc(page), _)) => page,
            _ => self.fault_page,
        };
        let entry = self.engine.epcm.get(self.space.enclave, page)?;
        entry.is_at(linear).then_some((page, entry))
    }

    /// The enclave's page at `linear`, whatever its type and rights, for a leaf that holds the
    /// enclave's lock. `wanted` is what a miss tells the driver.
    pub fn any_page(&self, linear: u64, wanted: Rights) -> Result<(EpcPage, Entry), Exception> {
        self.entry(linear)
            .filter(|(_, entry)| !entry.blocked)
            .ok_or(Exception::page_fault(linear, wanted, Obstacle::NotMapped))
    }

    /// Raises #GP unless an ENCLU leaf's operand is aligned and in the enclave's range.
    pub fn check_operand(&self, linear: u64, align: u64) -> Result<(), Exception> {
        (linear.is_multiple_of(align) && self.space.layout.contains(linear))
            .then_some(())
            .ok_or(Exception::GP)
    }

    /// The page of an ENCLU leaf's operand, which lies in no other page because
    /// it is no larger than its alignment.
    pub fn operand(&self, linear: u64, align: u64, wanted: Rights) -> Result<Pin<'a>, Exception> {
        self.check_operand(linear, align)?;
        self.page(linear, wanted)
    }

    /// A byte of code. Even one that has just run can fault, since the driver
    /// may unmap it at any time; the instruction then runs again.
    pub fn fetch(&self, linear: u64) -> Result<u8, Exception> {
        let pin = self.page(linear, Rights::EXECUTE)?;
        Ok(load(&self.engine.platform, pin.page, page_offset(linear)))
    }

    /// Whether the code at `linear` is `opcode`. The next page is touched only if
    /// all of the opcode before it matches.
    pub fn is_code<const N: usize>(&self, linear: u64, opcode: [u8; N]) -> Result<bool, Exception> {
        if page_offset(linear) + N <= PAGE_SIZE {
            let pin = self.page(linear, Rights::EXECUTE)?;
            let code: [u8; N] = load(&self.engine.platform, pin.page, page_offset(linear));
            return Ok(code == opcode);
        }
        for (index, byte) in (0..).zip(opcode) {
            if self.fetch(linear.wrapping_add(index))? != byte {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What SGX raises for an access that the shadow tables did not allow.
    #[cold]
    pub fn fault(self, linear: u64, wanted: Rights) -> Exception {
        if wanted == Rights::EXECUTE && !self.space.layout.contains(linear) {
            return Exception::GP;
        }
        let obstacle = match (self.entry(linear), self.translate(linear)) {
            (Some((_, entry)), _) if !entry.allows(wanted) => Obstacle::Epcm,
            (_, Some(_)) => Obstacle::Mapping,
            (_, None) => Obstacle::NotMapped,
        };
        Exception::page_fault(linear, wanted, obstacle)
    }
}

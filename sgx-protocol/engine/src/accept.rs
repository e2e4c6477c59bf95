//! The ENCLU leaves of SGX2, with which an enclave accepts and makes changes to its pages.
//!
//! They run under the enclave's lock, which keeps the page that they change in place.

use nestedsgx_abi::code::SgxError;
use sgx_isa::{PageType, TcsFlags};

use crate::arch::reg::{RBX, RCX, RDX};
use crate::arch::{PAGE_BYTES, PAGE_SIZE, Tcs, is_zero, load, page_offset};
use crate::epcm::Entry;
use crate::exception::{Exception, Obstacle};
use crate::memory::Memory;
use crate::platform::{EpcPage, Platform};
use crate::secinfo::{Change, Rights, Secinfo};
use crate::thread::Thread;

const SECINFO_ALIGNMENT: u64 = 64;

/// Raises #GP unless `condition` holds.
fn require(condition: bool) -> Result<(), Exception> {
    condition.then_some(()).ok_or(Exception::GP)
}

/// Whether EAUG, EMODPR or EMODT can leave a page like this.
fn is_acceptable(secinfo: Secinfo) -> bool {
    let regular = secinfo.says(Change::Added) || secinfo.says(Change::Restricted);
    match secinfo.page_type() {
        Some(PageType::Reg) => regular && !secinfo.says(Change::Retyped),
        Some(PageType::Tcs | PageType::Trim) => !regular && secinfo.says(Change::Retyped),
        _ => false,
    }
}

/// Intel compares everything but PR.
fn describes(secinfo: Secinfo, entry: Entry) -> bool {
    let agree = |change| secinfo.says(change) == (entry.change == change);
    secinfo.page_type() == Some(entry.page_type)
        && secinfo.rights() == entry.rights
        && agree(Change::Added)
        && agree(Change::Retyped)
}

impl<P: Platform> Thread<'_, P> {
    pub fn eaccept(&mut self) -> Result<(), Exception> {
        let secinfo = self.secinfo()?;
        let linear = self.context.gpr[RCX];
        self.memory.check_operand(linear, PAGE_BYTES)?;
        require(is_acceptable(secinfo))?;
        let (page, entry) = self.memory.any_page(linear, Rights::READ)?;

        let code = if !describes(secinfo, entry) {
            SgxError::PAGE_ATTRIBUTES_MISMATCH
        } else if entry.untracked {
            SgxError::NOT_TRACKED
        } else {
            require(entry.page_type != PageType::Tcs || self.is_new_tcs(page))?;
            self.accept(page, entry);
            SgxError::NONE
        };
        self.set_result(code);
        Ok(())
    }

    pub fn eacceptcopy(&mut self) -> Result<(), Exception> {
        let [to, from] = [RCX, RDX].map(|index| self.context.gpr[index]);
        self.memory.check_operand(to, PAGE_BYTES)?;
        self.memory.check_operand(from, PAGE_BYTES)?;
        let secinfo = self.secinfo()?;
        let rights = (secinfo.rights().check_possible()).map_err(|_| Exception::GP)?;
        require(secinfo.page_type() == Some(PageType::Reg))?;
        let source = self.memory.page(from, Rights::READ)?;
        let (page, entry) = self.memory.any_page(to, Rights::WRITE)?;
        if entry.change != Change::Added {
            self.set_result(SgxError::PAGE_ATTRIBUTES_MISMATCH);
            return Ok(());
        }

        let platform = &self.memory.engine.platform;
        let content: [u8; PAGE_SIZE] = load(platform, source.page, 0);
        platform.write_epc(page, 0, &content);
        self.accept(page, Entry { rights, ..entry });
        self.set_result(SgxError::NONE);
        Ok(())
    }

    /// No mapping changes: the first access that needs the new rights misses.
    pub fn emodpe(&mut self) -> Result<(), Exception> {
        let linear = self.context.gpr[RCX];
        self.memory.check_operand(linear, PAGE_BYTES)?;
        let added = self.secinfo()?.rights();
        let (page, entry) = self.memory.any_page(linear, Rights::READ)?;
        if entry.page_type != PageType::Reg || !entry.is_accepted() {
            return Err(Exception::page_fault(linear, Rights::READ, Obstacle::Epcm));
        }
        let rights = (entry.rights.or(added).check_possible()).map_err(|_| Exception::GP)?;
        let Memory { engine, space, .. } = self.memory;
        engine
            .epcm
            .set(space.enclave, page, Entry { rights, ..entry });
        Ok(())
    }

    /// The operand at RBX.
    fn secinfo(&self) -> Result<Secinfo, Exception> {
        let linear = self.context.gpr[RBX];
        let pin = self
            .memory
            .operand(linear, SECINFO_ALIGNMENT, Rights::READ)?;
        let words = load(&self.memory.engine.platform, pin.page, page_offset(linear));
        Secinfo::parse(words).map_err(|_| Exception::GP)
    }

    /// The page is tracked, so nothing can write it between this check and its use.
    #[inline(never)]
    fn is_new_tcs(&self, page: EpcPage) -> bool {
        const RESERVED: usize = PAGE_SIZE - size_of::<Tcs>();
        let platform = &self.memory.engine.platform;
        let tcs: Tcs = load(platform, page, 0);
        is_zero(&load::<[u8; RESERVED]>(platform, page, size_of::<Tcs>()))
            && tcs.flags & TcsFlags::DBGOPTIN.bits() == 0
            // The manual refuses zero frames too, but Intel's own EDMM tests rely on them.
            && (tcs.cssa == 0 || tcs.cssa < tcs.nssa)
            && tcs.aep == 0
            && tcs.state == 0
    }

    fn accept(&self, page: EpcPage, entry: Entry) {
        let Memory { engine, space, .. } = self.memory;
        let accepted = Entry {
            change: Change::None,
            ..entry
        };
        engine.epcm.set(space.enclave, page, accepted);
    }
}

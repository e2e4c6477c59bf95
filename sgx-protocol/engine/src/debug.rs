//! EDBGRD and EDBGWR: a debugger's access to an enclave that was signed to allow it.

use core::mem::offset_of;
use core::ops::Range;

use nestedsgx_abi::code::{Detail, SgxError};
use nestedsgx_abi::pages::DebugAccess;
use sgx_isa::{AttributesFlags, PageType};

use crate::arch::{PAGE_SIZE, Secs, Tcs, load};
use crate::engine::Engine;
use crate::error::{Error, Result, check, check_sgx};
use crate::platform::{EpcPage, Platform};
use crate::table::Handle;

const WORD: usize = size_of::<u64>();

impl<P: Platform> Engine<P> {
    pub(crate) fn edbgrd(&self, cpu: &mut P::Cpu, request: &mut DebugAccess) -> Result {
        let of_tcs = 0..size_of::<Tcs>();
        self.debug(cpu, request, of_tcs, |page, offset, bytes| {
            self.platform.read_epc(page, offset, bytes);
            self.write_page(request.data, bytes)
        })
    }

    pub(crate) fn edbgwr(&self, cpu: &mut P::Cpu, request: &mut DebugAccess) -> Result {
        let of_tcs = offset_of!(Tcs, flags)..offset_of!(Tcs, flags) + WORD;
        self.debug(cpu, request, of_tcs, |page, offset, bytes| {
            self.read_page(request.data, bytes)?;
            self.platform.write_epc(page, offset, bytes);
            Ok(())
        })
    }

    /// Checks an access, which in a TCS must stay within `of_tcs`, and gives `copy` a buffer.
    fn debug(
        &self,
        cpu: &mut P::Cpu,
        request: &DebugAccess,
        of_tcs: Range<usize>,
        copy: impl FnOnce(EpcPage, usize, &mut [u8]) -> Result,
    ) -> Result {
        let (offset, length) = (request.offset as usize, request.length as usize);
        check((offset | length).is_multiple_of(WORD), Detail::ALIGNMENT)?;
        let (handle, page) = (Handle(request.enclave), EpcPage(request.page));
        let mut locked = self.lock_enclave(cpu, handle)?;
        let (enclave, _) = locked.get()?;
        let entry = self.owned(handle, page)?;
        let reachable = match entry.page_type {
            PageType::Reg => 0..PAGE_SIZE,
            PageType::Tcs => of_tcs,
            _ => return Err(Error::Invalid(Detail::PAGE_TYPE)),
        };
        check_sgx(
            entry.is_accepted(),
            SgxError::PAGE_NOT_DEBUGGABLE,
            Detail::PAGE_UNACCEPTED,
        )?;
        check(
            reachable.start <= offset && offset + length <= reachable.end,
            Detail::DEBUG_RANGE,
        )?;
        let secs: Secs = load(&self.platform, enclave.secs, 0);
        check(secs.has(AttributesFlags::DEBUG), Detail::NOT_DEBUG)?;
        copy(page, offset, &mut [0; PAGE_SIZE][..length])
    }
}

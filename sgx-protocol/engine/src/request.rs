//! Request blocks and lists: everything that the guest says is copied here, once.

use core::mem::MaybeUninit;

use nestedsgx_abi::call::{
    Call, CreateSpace, DestroySpace, Eadd, Ecreate, Eextend, Einit, Enter, Eremove, GetQuote,
    GetTargetInfo, Head, MAX_BATCH, Map, Query, RefreshReport, Unmap,
};
use nestedsgx_abi::code::Detail;
use nestedsgx_abi::exitless::Serve;
use nestedsgx_abi::pages::{DebugAccess, Eaug, Epa, Modify, PageList, Paging};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arch::{PAGE_SIZE, is_page_aligned, page_offset};
use crate::engine::Engine;
use crate::error::{CallError, Error, Result, check};
use crate::platform::{EpcPage, NotGuestMemory, Platform};
use crate::scrub::scrubbed;

pub trait Block: FromBytes + IntoBytes + Immutable {
    /// Whether the call makes something that only its answer names.
    const ALLOCATES: bool;
    fn head(&mut self) -> &mut Head;
    fn reserved_is_zero(&self) -> bool;
}

macro_rules! blocks {
    (allocates: $allocates:literal; $($block:ty),+) => {$(
        impl Block for $block {
            const ALLOCATES: bool = $allocates;

            fn head(&mut self) -> &mut Head {
                &mut self.head
            }

            fn reserved_is_zero(&self) -> bool {
                self.reserved.iter().all(|&word| word == 0)
            }
        }
    )+};
}

blocks!(allocates: true; Ecreate, Eadd, CreateSpace, Eaug, Epa, Paging);
blocks!(allocates: false; Eextend, Einit, Eremove, DestroySpace, Map, Unmap, Enter);
blocks!(allocates: false; GetTargetInfo, GetQuote, RefreshReport, Modify, PageList, DebugAccess, Serve);

impl Block for Query {
    const ALLOCATES: bool = false;

    fn head(&mut self) -> &mut Head {
        &mut self.head
    }

    /// All of it is output.
    fn reserved_is_zero(&self) -> bool {
        true
    }
}

/// The list of a batched call.
pub struct Batch<'a> {
    pub list: u64,
    pub count: u32,
    pub done: &'a mut u32,
}

/// The [`Batch`] in a request block.
macro_rules! batch {
    ($request:expr) => {
        $crate::request::Batch {
            list: $request.list,
            count: $request.count,
            done: &mut $request.done,
        }
    };
}

/// One entry of a list.
pub struct Item<T> {
    pub index: u32,
    address: u64,
    pub entry: T,
}

impl<P: Platform> Engine<P> {
    /// Serves the SVSM call whose number is in the low half of RAX. On `Ok` the
    /// SVSM result is success; an error, cast to an integer, is the result.
    pub fn call(&self, cpu: &mut P::Cpu, call: u32, rcx: u64) -> Result<(), CallError> {
        match Call(call) {
            Call::QUERY => self.serve(cpu, rcx, Self::query),
            Call::ECREATE => self.serve(cpu, rcx, Self::ecreate),
            Call::EADD => self.serve(cpu, rcx, Self::eadd),
            Call::EEXTEND => self.serve(cpu, rcx, Self::eextend),
            Call::EINIT => self.serve(cpu, rcx, Self::einit),
            Call::EREMOVE => self.serve(cpu, rcx, Self::eremove),
            Call::CREATE_SPACE => self.serve(cpu, rcx, Self::create_space),
            Call::DESTROY_SPACE => self.serve(cpu, rcx, Self::destroy_space),
            Call::MAP => self.serve(cpu, rcx, Self::map),
            Call::UNMAP => self.serve(cpu, rcx, Self::unmap),
            Call::ENTER => self.serve(cpu, rcx, Self::enter),
            Call::GET_TARGET_INFO => self.serve(cpu, rcx, Self::get_target_info),
            Call::GET_QUOTE => scrubbed(|| self.serve(cpu, rcx, Self::get_quote)),
            Call::REFRESH_REPORT => self.serve(cpu, rcx, Self::refresh_report),
            Call::EAUG => self.serve(cpu, rcx, Self::eaug),
            Call::EMODPR => self.serve(cpu, rcx, Self::emodpr),
            Call::EMODT => self.serve(cpu, rcx, Self::emodt),
            Call::EBLOCK => self.serve(cpu, rcx, Self::eblock),
            Call::ETRACK => self.serve(cpu, rcx, Self::etrack),
            Call::EPA => self.serve(cpu, rcx, Self::epa),
            Call::EWB => scrubbed(|| self.serve(cpu, rcx, Self::ewb)),
            Call::ELDU => scrubbed(|| self.serve(cpu, rcx, Self::eldu)),
            Call::EDBGRD => self.serve(cpu, rcx, Self::edbgrd),
            Call::EDBGWR => self.serve(cpu, rcx, Self::edbgwr),
            Call::SERVE => self.serve(cpu, rcx, Self::serve_mailbox),
            _ => Err(CallError::UnsupportedCall),
        }
    }

    // Inlined, every call would set up the stack frame of the largest.
    #[inline(never)]
    pub(crate) fn serve<B: Block>(
        &self,
        cpu: &mut P::Cpu,
        address: u64,
        handler: impl FnOnce(&Self, &mut P::Cpu, &mut B) -> Result,
    ) -> Result<(), CallError> {
        let bad_address = |_: NotGuestMemory| CallError::InvalidAddress;
        let write = |block: &B| self.platform.write_guest(address, block.as_bytes());
        if !address.is_multiple_of(8) || page_offset(address) + size_of::<B>() > PAGE_SIZE {
            return Err(CallError::InvalidAddress);
        }
        let mut room = MaybeUninit::<B>::uninit();
        let block = (self.platform.read_value(address, &mut room)).map_err(bad_address)?;
        let size = block.head().size;
        if size as usize != size_of::<B>() {
            return Err(CallError::InvalidFormat);
        }
        if B::ALLOCATES {
            // A block that can be read but not written would lose what is made.
            write(block).map_err(bad_address)?;
        }
        *block.head() = Head {
            size,
            ..Head::default()
        };
        let result = check(block.reserved_is_zero(), Detail::REQUEST_RESERVED)
            .and_then(|()| handler(self, cpu, block));
        if let Err(error) = result {
            error.report(block.head());
        }
        write(block).map_err(bad_address)
    }

    pub(crate) fn read_guest<T: FromBytes + IntoBytes>(
        &self,
        address: u64,
    ) -> Result<T, NotGuestMemory> {
        let mut value = T::new_zeroed();
        self.platform.read_guest(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Copies a structure, of at most a page, that starts a page of the guest.
    pub(crate) fn read_page(&self, address: u64, into: &mut [u8]) -> Result {
        check(is_page_aligned(address), Detail::ALIGNMENT)?;
        Ok(self.platform.read_guest(address, into)?)
    }

    /// Copies a structure, of at most a page, to the start of a page of the guest.
    pub(crate) fn write_page(&self, address: u64, from: &[u8]) -> Result {
        check(is_page_aligned(address), Detail::ALIGNMENT)?;
        Ok(self.platform.write_guest(address, from)?)
    }

    /// Fills in the field at `offset` of a list's entry.
    pub(crate) fn answer<T>(
        &self,
        item: &Item<T>,
        offset: usize,
        value: &(impl IntoBytes + Immutable),
    ) -> Result {
        let address = item.address + offset as u64;
        Ok(self.platform.write_guest(address, value.as_bytes())?)
    }

    /// Takes a page from the EPC, provided that the guest can be told its number.
    pub(crate) fn allocate_for<T>(&self, item: &Item<T>, offset: usize) -> Result<EpcPage> {
        let page = self.platform.allocate_epc()?;
        self.answer(item, offset, &page.0)
            .inspect_err(|_| self.platform.free_epc(page))?;
        Ok(page)
    }

    /// Runs `step` on the entries that are not yet done. It stops at the tick, but
    /// only after one of them, so that a repeated call always gets further.
    pub(crate) fn for_each<T: FromBytes + IntoBytes>(
        &self,
        cpu: &mut P::Cpu,
        Batch { list, count, done }: Batch<'_>,
        mut step: impl FnMut(&mut P::Cpu, Item<T>) -> Result,
    ) -> Result {
        const { assert!(PAGE_SIZE.is_multiple_of(size_of::<T>())) };
        let stride = size_of::<T>() as u64;
        check(*done <= count && count <= MAX_BATCH, Detail::BATCH_COUNT)?;
        check(list.is_multiple_of(stride), Detail::ALIGNMENT)?;
        for index in *done..count {
            let address = list
                .checked_add(u64::from(index) * stride)
                .ok_or(NotGuestMemory)?;
            let entry = self.read_guest(address)?;
            step(
                cpu,
                Item {
                    index,
                    address,
                    entry,
                },
            )?;
            *done += 1;
            if *done < count && self.platform.tick_elapsed(cpu) {
                return Err(Error::Unfinished);
            }
        }
        Ok(())
    }
}

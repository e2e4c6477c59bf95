//! Everything that the engine needs from a monitor that embeds it, in one trait.

use core::mem::MaybeUninit;
use core::ops::Range;

pub use nestedsgx_abi::quote::SnpReport;
use svsm_api::crypto::{self as primitives, Gcm};
pub use svsm_api::services::{FirmwareError, NotGuestMemory, Unfinished};
pub use svsm_api::user::{Access, Context};
use zerocopy::{FromBytes, IntoBytes};

pub use crate::arch::registers::ENCLU;

/// A page of the EPC, counted from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpcPage(pub u32);

/// What a linear page is mapped to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A page of the EPC.
    Epc(EpcPage),
    /// The page of guest memory at this physical address.
    Guest(u64),
}

/// No page of the EPC is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfEpc;

/// Why [`Platform::map`] changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    /// A page table was needed and the EPC is full.
    OutOfEpc,
    /// The frame is not ordinary, validated memory of the guest.
    NotGuestMemory,
    /// The page maps another frame, or allows more, or is being unmapped.
    Occupied,
}

/// Why [`Platform::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The tick: the guest must get its vCPU back.
    Tick,
    /// A #UD at which the platform has found [`ENCLU`], in an executable mapping. The engine
    /// looks for itself, and treats this as any other #UD.
    Enclu,
    /// An exception, as the processor raised it. ENCLU and SYSCALL arrive as
    /// #UD, INT n as #GP, and INT3 as #GP or #BP. An intercepted instruction
    /// arrives as #VC (29) with its exit code, such as 0x72 for CPUID; 0x404
    /// there means that a mapped *guest* page has lost its validation.
    Exception {
        /// The exception's vector.
        vector: u8,
        /// Its error code, or zero.
        error_code: u64,
        /// The linear address of a #PF, or zero.
        address: u64,
    },
}

/// The machine beneath the engine. One value serves all vCPUs at once.
pub trait Platform: Sync {
    /// The calling vCPU.
    type Cpu;
    /// A set of shadow page tables, built from pages of the EPC.
    type Space: Send + Sync;

    /// A small number for the vCPU. Those that share one are slower, but still correct.
    fn cpu_index(&self, _cpu: &Self::Cpu) -> usize {
        0
    }

    /// Copies from within one page of guest physical memory. Calling areas may be read. This and
    /// [`Self::write_guest`] move an aligned `u64` in one access.
    fn read_guest(&self, address: u64, into: &mut [u8]) -> Result<(), NotGuestMemory>;
    /// [`Self::read_guest`] of a value. The engine does not call this.
    fn read_value<'a, T: FromBytes + IntoBytes>(
        &self,
        address: u64,
        room: &'a mut MaybeUninit<T>,
    ) -> Result<&'a mut T, NotGuestMemory> {
        let value = room.write(T::new_zeroed());
        self.read_guest(address, value.as_mut_bytes())?;
        Ok(value)
    }
    /// Copies to within one page of guest physical memory.
    fn write_guest(&self, address: u64, from: &[u8]) -> Result<(), NotGuestMemory>;

    /// The physical addresses of the EPC.
    fn epc(&self) -> Range<u64>;
    /// How many pages of the EPC are free.
    fn free_epc_pages(&self) -> u32;
    /// Takes a page of zeros from the EPC.
    fn allocate_epc(&self) -> Result<EpcPage, OutOfEpc>;
    /// Wipes and returns an allocated page, which no space may still map.
    fn free_epc(&self, page: EpcPage);
    /// Copies from within one allocated page.
    fn read_epc(&self, page: EpcPage, offset: usize, into: &mut [u8]);
    /// Copies to within one allocated page.
    fn write_epc(&self, page: EpcPage, offset: usize, from: &[u8]);

    /// Makes a space that maps nothing.
    fn create_space(&self) -> Result<Self::Space, OutOfEpc>;
    /// Maps the page at `linear`, below 2^47, or widens its mapping of the same
    /// frame. A guest frame keeps its role for as long as it is mapped.
    fn map(
        &self,
        space: &Self::Space,
        linear: u64,
        frame: Frame,
        access: Access,
    ) -> Result<(), MapError>;
    /// Looks up the page at `linear`, without taking a lock.
    fn translate(&self, space: &Self::Space, linear: u64) -> Option<(Frame, Access)>;
    /// Unmaps whole pages. After `Ok`, no TLB on any vCPU can reach them.
    fn unmap(
        &self,
        cpu: &mut Self::Cpu,
        space: &Self::Space,
        linear: Range<u64>,
    ) -> Result<(), Unfinished>;
    /// Unmaps everything and frees the tables. Gives the space back if a tick
    /// came first; the same call then continues.
    fn destroy_space(&self, cpu: &mut Self::Cpu, space: Self::Space) -> Result<(), Self::Space>;

    /// The size of the standard-format XSAVE area for `xfrm`, at most 4,096
    /// bytes, or `None` if this processor cannot load `xfrm` into XCR0, or would not make one of
    /// its components work, such as PKRU without CR4.PKE.
    fn xsave_size(&self, xfrm: u64) -> Option<usize>;
    /// The caller's XCR0, which an enclave's XFRM may not exceed. The default allows any.
    fn caller_xcr0(&self, _cpu: &mut Self::Cpu) -> u64 {
        u64::MAX
    }
    /// EENTER: sets XCR0 and gives the enclave the caller's vector registers.
    fn import_vectors(&self, cpu: &mut Self::Cpu, xfrm: u64);
    /// EEXIT: gives the caller the enclave's vector registers.
    fn export_vectors(&self, cpu: &mut Self::Cpu);
    /// ERESUME: sets XCR0 and loads an XSAVE area. Returns false, with nothing
    /// loaded, where XRSTOR would raise #GP.
    fn restore_vectors(&self, cpu: &mut Self::Cpu, xfrm: u64, area: &[u8]) -> bool;
    /// AEX: fills an XSAVE area, wipes the vector registers and gives the
    /// caller their initial state.
    fn save_vectors(&self, cpu: &mut Self::Cpu, area: &mut [u8]);

    /// Runs `context` in ring 3 on `space`, after `import_vectors` or
    /// `restore_vectors`. `enclave` is never reused for another enclave. Flush the branch
    /// predictors when it changes, and whenever the guest has run. A non-canonical RIP or segment
    /// base gives #GP.
    fn run(
        &self,
        cpu: &mut Self::Cpu,
        space: &Self::Space,
        enclave: u64,
        context: &mut Context,
    ) -> Event;
    /// Whether long work should stop and let the guest run.
    fn tick_elapsed(&self, cpu: &mut Self::Cpu) -> bool;
    /// Lets the call go on until the next tick. With the default, it stops at this one after all.
    fn forget_tick(&self, _cpu: &mut Self::Cpu) {}

    /// Fills `into` with secret random bytes.
    fn random(&self, into: &mut [u8]);

    /// [`primitives::sha256`], or a faster one. The engine calls this and the next two only
    /// outside an entry, so they may use the vector registers, provided that they wipe them.
    fn sha256(&self, _cpu: &mut Self::Cpu, state: &mut [u32; 8], blocks: &[[u8; 64]]) {
        primitives::sha256(state, blocks);
    }
    /// [`Gcm::encrypt`], or a faster one.
    fn encrypt(&self, _cpu: &mut Self::Cpu, gcm: &Gcm, page: &mut [u8; 4096]) -> [u8; 16] {
        gcm.encrypt(page)
    }
    /// [`Gcm::decrypt`], or a faster one.
    #[must_use]
    fn decrypt(
        &self,
        _cpu: &mut Self::Cpu,
        gcm: &Gcm,
        page: &mut [u8; 4096],
        tag: &[u8; 16],
    ) -> bool {
        gcm.decrypt(page, tag)
    }

    /// CPUSVN, fixed for the boot: the committed TCB (8 bytes), the guest SVN
    /// (32 bits, little-endian) and four zeros.
    fn cpu_svn(&self) -> [u8; 16];
    /// Asks the firmware for the root of seal keys at a CPUSVN of which no
    /// component exceeds the platform's. It neither caches nor waits.
    fn sealing_root(
        &self,
        cpu: &mut Self::Cpu,
        cpu_svn: [u8; 16],
    ) -> Result<[u8; 32], FirmwareError>;
    /// Asks the firmware for a fresh VMPL0 report. It does not wait.
    fn attest(
        &self,
        cpu: &mut Self::Cpu,
        report_data: &[u8; 64],
    ) -> Result<SnpReport, FirmwareError>;
}

//! Running code in ring 3 of VMPL0: its page tables, its registers and its extended state.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::address::{Gpa, UserPage, UserRange};
use crate::pool::{OutOfPages, PageNumber, PagePool};
use crate::services::{Monitor, Unfinished};

/// What a linear page is mapped to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<Page> {
    /// A page of the pool.
    Pool(Page),
    /// The page of guest memory at this address.
    Guest(Gpa),
}

/// What a mapping allows besides reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Stores are allowed.
    pub write: bool,
    /// Instruction fetches are allowed. This is never true of guest memory.
    pub execute: bool,
}

/// Why [`AddressSpaces::map`] changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    /// A page table was needed and the pool is full.
    OutOfPages,
    /// The frame is not ordinary, validated memory of the guest.
    NotGuestMemory,
    /// The page maps another frame, or allows more, or is being unmapped.
    Occupied,
}

/// Page tables for ring 3, which only the monitor writes.
pub trait AddressSpaces: Monitor + PagePool {
    /// One set of page tables, built from pages of the pool.
    type Space: Send + Sync;

    /// Makes a space that maps nothing.
    fn create_space(&self) -> Result<Self::Space, OutOfPages>;
    /// Maps a page, or widens its mapping of the same frame. For as long as a frame of the guest is
    /// mapped, it can neither be invalidated nor become a VMSA.
    fn map(
        &self,
        space: &Self::Space,
        at: UserPage,
        frame: Frame<&Self::Page>,
        access: Access,
    ) -> Result<(), MapError>;
    /// Looks a page up without taking a lock, so the answer may be stale at once.
    fn translate(&self, space: &Self::Space, at: UserPage) -> Option<(Frame<PageNumber>, Access)>;
    /// Unmaps pages. After `Ok`, no TLB on any vCPU can reach them.
    fn unmap(
        &self,
        cpu: &mut Self::Cpu,
        space: &Self::Space,
        range: UserRange,
    ) -> Result<(), Unfinished>;
    /// Unmaps everything and frees the tables. If the tick comes first, this gives the space back,
    /// and the same call continues the work.
    fn destroy_space(&self, cpu: &mut Self::Cpu, space: Self::Space) -> Result<(), Self::Space>;
}

/// The general state of a thread in ring 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Context {
    /// RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI and R8 to R15, in that order.
    pub gpr: [u64; 16],
    /// RFLAGS. The bits that ring 3 cannot change are ignored at entry.
    pub rflags: u64,
    /// The address of the next instruction.
    pub rip: u64,
    /// The base of FS.
    pub fs_base: u64,
    /// The base of GS.
    pub gs_base: u64,
}

/// Code that trusts itself and nothing else. A number is never reused for another domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain(pub u64);

/// Why ring 3 stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// The tick came, and the guest must get its vCPU back.
    Tick,
    /// The processor raised an exception. SYSCALL arrives as #UD, INT n as #GP, and INT3 as #GP or
    /// #BP. An instruction that the host intercepts arrives as #VC, with its exit code as the error
    /// code. The code 0x404 means that a mapped page of the guest has lost its validation.
    Exception {
        /// The exception's vector.
        vector: u8,
        /// The exception's error code, or zero.
        error_code: u64,
        /// The linear address of a #PF, or zero.
        address: u64,
    },
}

/// The way into ring 3.
pub trait UserMode: AddressSpaces {
    /// Runs `context` on `space`, with the extended state that [`Xstate`] has loaded. The branch
    /// predictors are flushed first if anything but `domain` has run on this vCPU. A RIP or a
    /// segment base that is not canonical gives #GP.
    fn run(
        &self,
        cpu: &mut Self::Cpu,
        space: &Self::Space,
        domain: Domain,
        context: &mut Context,
    ) -> Trap;
}

/// The extended state that XSAVE manages: the x87, SSE and AVX registers, and further ones.
/// The monitor's own code does not use them, so they keep ring 3's values between its runs.
pub trait Xstate: Monitor {
    /// The size of the standard-format XSAVE area for `xcr0`, which is at most 4,096 bytes, or
    /// `None` if ring 3 cannot have those components.
    fn xsave_size(&self, xcr0: u64) -> Option<usize>;
    /// The XCR0 of the guest's vCPU that made the call.
    fn caller_xcr0(&self, cpu: &mut Self::Cpu) -> u64;
    /// Sets XCR0, gives ring 3 the caller's x87, SSE and AVX state, and resets the rest.
    fn import_xstate(&self, cpu: &mut Self::Cpu, xcr0: u64);
    /// Gives the caller the x87, SSE and AVX state of ring 3.
    fn export_xstate(&self, cpu: &mut Self::Cpu);
    /// Sets XCR0 and loads an XSAVE area. Returns false, with nothing loaded, where XRSTOR would
    /// raise #GP.
    #[must_use]
    fn restore_xstate(&self, cpu: &mut Self::Cpu, xcr0: u64, area: &[u8]) -> bool;
    /// Fills an XSAVE area, wipes the registers and gives the caller their initial state.
    fn save_xstate(&self, cpu: &mut Self::Cpu, area: &mut [u8]);
}

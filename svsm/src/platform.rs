//! The engine's view of the monitor.

use core::mem::MaybeUninit;
use core::ops::Range;

use sgx_protocol::platform::{
    Access, Context, ENCLU, EpcPage, Event, FirmwareError, Frame, MapError, NotGuestMemory,
    OutOfEpc, Platform, SnpReport, Unfinished,
};
use sgx_protocol::primitives::Gcm;
use snp::doorbell::VC_VECTOR;
use snp::ghcb::exit;
use snp::svsm::Error;
use snp::vectors::VectorState;
use svsm_core::vcpus::Register;
use svsm_machine::vectors::Vectors;
use svsm_machine::{Cpu, Trap, guarded, vectors};
use svsm_shadow::{Shared, Space, Vcpu};
use zerocopy::{FromBytes, IntoBytes, transmute_mut};

use crate::hardware::{Call, Guest};
use crate::psp::Psp;
use crate::simd::Simd;

/// What all vCPUs share.
pub struct Monitor {
    pub guest: &'static Guest,
    pub memory: &'static Shared,
    pub psp: &'static Psp,
    pub simd: Simd,
}

/// A vCPU, and the call that the engine is serving on it.
pub struct Caller {
    pub cpu: Cpu,
    call: Option<Call>,
}

impl Caller {
    /// A vCPU between calls.
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, call: None }
    }

    /// Finishes `call` with the result of `work`.
    pub fn answer(&mut self, call: Call, work: impl FnOnce(&mut Self) -> Result<(), Error>) {
        self.call = Some(call);
        let result = work(self);
        self.call
            .take()
            .into_iter()
            .for_each(|call| call.finish(result));
    }

    fn call_and_vectors(&mut self) -> (&Call, &mut Vectors) {
        let call = self
            .call
            .as_ref()
            .expect("the engine runs only within a call");
        (call, &mut self.cpu.vectors)
    }
}

impl Vcpu for Caller {
    fn tick_elapsed(&mut self) -> bool {
        self.cpu.tick_elapsed()
    }

    fn flush_user(&mut self, root: u64) -> bool {
        self.cpu.flush_user(root)
    }
}

/// Stops the VM if a page of the EPC has lost its validation. A #VC does not say which page it was.
#[cold]
fn check_epc(space: &Space) {
    // SAFETY: the byte is discarded.
    let is_lost = |address| unsafe { guarded::read(address, &mut [0]) }.is_err();
    assert!(
        !space.any_epc_page(is_lost),
        "the host has taken a page of the EPC"
    );
}

impl Platform for Monitor {
    type Cpu = Caller;
    type Space = Space;

    fn cpu_index(&self, caller: &Caller) -> usize {
        caller.cpu.index()
    }

    #[inline(always)]
    fn read_guest(&self, address: u64, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.guest
            .memory
            .read(address, into)
            .map_err(|_| NotGuestMemory)
    }

    #[inline(always)]
    fn read_value<'a, T: FromBytes + IntoBytes>(
        &self,
        address: u64,
        room: &'a mut MaybeUninit<T>,
    ) -> Result<&'a mut T, NotGuestMemory> {
        let pin = self.guest.memory.pin_range(address, size_of::<T>());
        let _pin = pin.map_err(|_| NotGuestMemory)?;
        // SAFETY: the pin shows that the source is the guest's.
        unsafe { guarded::read_value(address, room) }.map_err(|_| NotGuestMemory)
    }

    #[inline(always)]
    fn write_guest(&self, address: u64, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.guest
            .memory
            .write(address, from)
            .map_err(|_| NotGuestMemory)
    }

    fn epc(&self) -> Range<u64> {
        self.memory.epc.range.clone()
    }

    fn free_epc_pages(&self) -> u32 {
        self.memory.epc.free_pages()
    }

    fn allocate_epc(&self) -> Result<EpcPage, OutOfEpc> {
        self.memory.epc.allocate()
    }

    fn free_epc(&self, page: EpcPage) {
        self.memory.epc.release(page);
    }

    #[inline(always)]
    fn read_epc(&self, page: EpcPage, offset: usize, into: &mut [u8]) {
        self.memory.epc.read(page, offset, into);
    }

    #[inline(always)]
    fn write_epc(&self, page: EpcPage, offset: usize, from: &[u8]) {
        self.memory.epc.write(page, offset, from);
    }

    fn create_space(&self) -> Result<Space, OutOfEpc> {
        Space::new(self.memory)
    }

    fn map(
        &self,
        space: &Space,
        linear: u64,
        frame: Frame,
        access: Access,
    ) -> Result<(), MapError> {
        space.map(linear, frame, access)
    }

    #[inline(always)]
    fn translate(&self, space: &Space, linear: u64) -> Option<(Frame, Access)> {
        space.translate(linear)
    }

    fn unmap(
        &self,
        caller: &mut Caller,
        space: &Space,
        linear: Range<u64>,
    ) -> Result<(), Unfinished> {
        space.unmap(caller, linear)
    }

    fn destroy_space(&self, caller: &mut Caller, space: Space) -> Result<(), Space> {
        space.destroy(caller)
    }

    fn xsave_size(&self, xfrm: u64) -> Option<usize> {
        vectors::xsave_size(xfrm)
    }

    #[inline(always)]
    fn caller_xcr0(&self, caller: &mut Caller) -> u64 {
        caller.call_and_vectors().0.register(Register::Xcr0)
    }

    #[inline(always)]
    fn import_vectors(&self, caller: &mut Caller, xfrm: u64) {
        let (call, vectors) = caller.call_and_vectors();
        // SAFETY: the address is in the caller's VMSA, which the call holds.
        unsafe { vectors.import(xfrm, call.vectors()) };
    }

    #[inline(always)]
    fn export_vectors(&self, caller: &mut Caller) {
        let (call, vectors) = caller.call_and_vectors();
        // SAFETY: as above. The vector registers give the caller no privilege.
        unsafe { vectors.export(call.vectors()) };
    }

    fn restore_vectors(&self, caller: &mut Caller, xfrm: u64, area: &[u8]) -> bool {
        caller.cpu.vectors.restore(xfrm, area)
    }

    fn save_vectors(&self, caller: &mut Caller, area: &mut [u8]) {
        let (call, vectors) = caller.call_and_vectors();
        vectors.save_and_wipe(area);
        call.set_vectors(&VectorState::INITIAL);
    }

    #[inline(always)]
    fn run(
        &self,
        caller: &mut Caller,
        space: &Space,
        enclave: u64,
        context: &mut Context,
    ) -> Event {
        let (cpu, registers) = (&mut caller.cpu, transmute_mut!(context));
        // SAFETY: the root has `paging::user_root_entry`, the borrow keeps it alive, and it maps
        // what the engine chose for this enclave.
        match unsafe {
            cpu.run_user(
                space.root(),
                enclave,
                registers,
                #[inline(always)]
                |rip| space.is_code(rip, ENCLU),
            )
        } {
            Trap::Tick => Event::Tick,
            Trap::Call => Event::Enclu,
            Trap::Exception {
                vector,
                error_code,
                address,
            } => {
                if (vector, error_code) == (VC_VECTOR, exit::PAGE_NOT_VALIDATED) {
                    check_epc(space);
                }
                Event::Exception {
                    vector,
                    error_code,
                    address,
                }
            }
        }
    }

    fn tick_elapsed(&self, caller: &mut Caller) -> bool {
        caller.cpu.tick_elapsed()
    }

    fn forget_tick(&self, caller: &mut Caller) {
        caller.cpu.begin_turn();
    }

    fn random(&self, into: &mut [u8]) {
        svsm_machine::random(into);
    }

    fn sha256(&self, caller: &mut Caller, state: &mut [u32; 8], blocks: &[[u8; 64]]) {
        self.simd.sha256(&mut caller.cpu.vectors, state, blocks);
    }

    fn encrypt(&self, caller: &mut Caller, gcm: &Gcm, page: &mut [u8; 4096]) -> [u8; 16] {
        self.simd.encrypt(&mut caller.cpu.vectors, gcm, page)
    }

    fn decrypt(
        &self,
        caller: &mut Caller,
        gcm: &Gcm,
        page: &mut [u8; 4096],
        tag: &[u8; 16],
    ) -> bool {
        self.simd.decrypt(&mut caller.cpu.vectors, gcm, page, tag)
    }

    fn cpu_svn(&self) -> [u8; 16] {
        self.psp.cpu_svn()
    }

    fn sealing_root(
        &self,
        caller: &mut Caller,
        cpu_svn: [u8; 16],
    ) -> Result<[u8; 32], FirmwareError> {
        self.psp.sealing_root(&mut caller.cpu, cpu_svn)
    }

    fn attest(
        &self,
        caller: &mut Caller,
        report_data: &[u8; 64],
    ) -> Result<SnpReport, FirmwareError> {
        self.psp.attest(&mut caller.cpu, report_data)
    }
}

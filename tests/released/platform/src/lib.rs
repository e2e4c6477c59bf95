//! An implementation of [`Platform`] that was written against the first release, and is never
//! changed. It has every required method, and overrides every method that had a default.
//!
//! It executes nothing: the caller scripts what each [`Platform::run`] does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use sgx_protocol::platform::{
    Access, Context, EpcPage, Event, FirmwareError, Frame, MapError, NotGuestMemory, OutOfEpc,
    Platform, SnpReport, Unfinished,
};
use sgx_protocol::primitives::{self, Gcm};
use zerocopy::{FromBytes, IntoBytes};

/// The size of a page.
pub const PAGE: usize = 4096;
/// The guest's memory starts at address 0, and has this many pages.
pub const GUEST_PAGES: usize = 16;
/// The physical addresses of the EPC.
pub const EPC: Range<u64> = 0x1_2000_0000..0x1_2004_0000;
/// The platform's CPUSVN.
pub const CPU_SVN: [u8; 16] = [4, 0, 0, 0, 0, 0, 24, 219, 1, 0, 0, 0, 0, 0, 0, 0];

const XSAVE_SIZE: usize = 576;
const XMM0: Range<usize> = 160..168;

/// What the enclave does in one run.
pub type Step = Box<dyn FnOnce(&mut Context, &mut u64) -> Event>;

/// A vCPU. One word stands for all of its vector registers.
#[derive(Default)]
pub struct Cpu {
    /// The runs to come. Each gets the general and the vector registers.
    pub script: VecDeque<Step>,
    /// The caller's XCR0.
    pub xcr0: u64,
    /// The caller's vector registers.
    pub outside: u64,
    /// The enclave's vector registers.
    pub inside: u64,
    /// Whether the tick has come.
    pub tick: bool,
    /// Whether the host holds requests to the firmware back.
    pub throttled: bool,
    /// Which of the platform's own cryptographic methods the engine has called.
    pub accelerated: BTreeSet<&'static str>,
}

/// Shadow page tables.
pub type Space = Mutex<BTreeMap<u64, (Frame, Access)>>;

/// A machine in ordinary memory.
pub struct Machine {
    guest: Mutex<Vec<u8>>,
    epc: Mutex<Vec<Option<Vec<u8>>>>,
    random: Mutex<u8>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            guest: Mutex::new(vec![0; GUEST_PAGES * PAGE]),
            epc: Mutex::new(vec![None; (EPC.end - EPC.start) as usize / PAGE]),
            random: Mutex::new(0),
        }
    }
}

impl Machine {
    fn guest(
        &self,
        address: u64,
        length: usize,
        copy: impl FnOnce(&mut [u8]),
    ) -> Result<(), NotGuestMemory> {
        let mut guest = self.guest.lock().unwrap();
        let page = guest.chunks_mut(PAGE).nth(address as usize / PAGE);
        copy(&mut page.ok_or(NotGuestMemory)?[address as usize % PAGE..][..length]);
        Ok(())
    }

    fn page(&self, EpcPage(page): EpcPage, copy: impl FnOnce(&mut [u8])) {
        copy(self.epc.lock().unwrap()[page as usize].as_mut().unwrap());
    }
}

impl Platform for Machine {
    type Cpu = Cpu;
    type Space = Space;

    fn cpu_index(&self, _: &Cpu) -> usize {
        1
    }

    fn read_guest(&self, address: u64, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        self.guest(address, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn read_value<'a, T: FromBytes + IntoBytes>(
        &self,
        address: u64,
        room: &'a mut MaybeUninit<T>,
    ) -> Result<&'a mut T, NotGuestMemory> {
        let mut bytes = vec![0; size_of::<T>()];
        self.read_guest(address, &mut bytes)?;
        Ok(room.write(T::read_from_bytes(&bytes).unwrap()))
    }

    fn write_guest(&self, address: u64, from: &[u8]) -> Result<(), NotGuestMemory> {
        self.guest(address, from.len(), |bytes| bytes.copy_from_slice(from))
    }

    fn epc(&self) -> Range<u64> {
        EPC
    }

    fn free_epc_pages(&self) -> u32 {
        let epc = self.epc.lock().unwrap();
        epc.iter().filter(|page| page.is_none()).count() as u32
    }

    fn allocate_epc(&self) -> Result<EpcPage, OutOfEpc> {
        let mut epc = self.epc.lock().unwrap();
        let index = epc.iter().position(Option::is_none).ok_or(OutOfEpc)?;
        epc[index] = Some(vec![0; PAGE]);
        Ok(EpcPage(index as u32))
    }

    fn free_epc(&self, page: EpcPage) {
        self.epc.lock().unwrap()[page.0 as usize].take().unwrap();
    }

    fn read_epc(&self, page: EpcPage, offset: usize, into: &mut [u8]) {
        self.page(page, |bytes| {
            into.copy_from_slice(&bytes[offset..][..into.len()]);
        });
    }

    fn write_epc(&self, page: EpcPage, offset: usize, from: &[u8]) {
        self.page(page, |bytes| {
            bytes[offset..][..from.len()].copy_from_slice(from);
        });
    }

    fn create_space(&self) -> Result<Space, OutOfEpc> {
        Ok(Space::default())
    }

    fn map(&self, space: &Space, linear: u64, frame: Frame, new: Access) -> Result<(), MapError> {
        match frame {
            Frame::Epc(page) => self.page(page, |_| ()),
            Frame::Guest(address) => {
                (self.guest(address, PAGE, |_| ())).map_err(|_| MapError::NotGuestMemory)?;
            }
        }
        let mut tables = space.lock().unwrap();
        if let Some(&(mapped, Access { write, execute })) = tables.get(&linear)
            && (mapped != frame || write && !new.write || execute && !new.execute)
        {
            return Err(MapError::Occupied);
        }
        // These tables have room for one small enclave.
        if tables.len() == 512 {
            return Err(MapError::OutOfEpc);
        }
        tables.insert(linear, (frame, new));
        Ok(())
    }

    fn translate(&self, space: &Space, linear: u64) -> Option<(Frame, Access)> {
        space.lock().unwrap().get(&linear).copied()
    }

    fn unmap(&self, cpu: &mut Cpu, space: &Space, linear: Range<u64>) -> Result<(), Unfinished> {
        if cpu.tick {
            return Err(Unfinished);
        }
        (space.lock().unwrap()).retain(|address, _| !linear.contains(address));
        Ok(())
    }

    fn destroy_space(&self, cpu: &mut Cpu, space: Space) -> Result<(), Space> {
        if cpu.tick { Err(space) } else { Ok(()) }
    }

    fn xsave_size(&self, xfrm: u64) -> Option<usize> {
        (xfrm == 3).then_some(XSAVE_SIZE)
    }

    fn caller_xcr0(&self, cpu: &mut Cpu) -> u64 {
        cpu.xcr0
    }

    fn import_vectors(&self, cpu: &mut Cpu, _xfrm: u64) {
        cpu.inside = cpu.outside;
    }

    fn export_vectors(&self, cpu: &mut Cpu) {
        cpu.outside = cpu.inside;
    }

    fn restore_vectors(&self, cpu: &mut Cpu, _xfrm: u64, area: &[u8]) -> bool {
        cpu.inside = u64::read_from_bytes(&area[XMM0]).unwrap();
        true
    }

    fn save_vectors(&self, cpu: &mut Cpu, area: &mut [u8]) {
        area[XMM0].copy_from_slice(cpu.inside.as_bytes());
        (cpu.inside, cpu.outside) = (0, 0);
    }

    fn run(&self, cpu: &mut Cpu, _: &Space, _enclave: u64, context: &mut Context) -> Event {
        let step = cpu.script.pop_front().expect("the script has ended");
        step(context, &mut cpu.inside)
    }

    fn tick_elapsed(&self, cpu: &mut Cpu) -> bool {
        cpu.tick
    }

    fn forget_tick(&self, cpu: &mut Cpu) {
        cpu.tick = false;
    }

    fn random(&self, into: &mut [u8]) {
        let mut last = self.random.lock().unwrap();
        into.fill_with(|| {
            *last = last.wrapping_add(1) % 251;
            *last
        });
    }

    fn sha256(&self, cpu: &mut Cpu, state: &mut [u32; 8], blocks: &[[u8; 64]]) {
        cpu.accelerated.insert("sha256");
        primitives::sha256(state, blocks);
    }

    fn encrypt(&self, cpu: &mut Cpu, gcm: &Gcm, page: &mut [u8; 4096]) -> [u8; 16] {
        cpu.accelerated.insert("encrypt");
        let &Gcm { key, nonce, header } = gcm;
        Gcm { key, nonce, header }.encrypt(page)
    }

    fn decrypt(&self, cpu: &mut Cpu, gcm: &Gcm, page: &mut [u8; 4096], tag: &[u8; 16]) -> bool {
        cpu.accelerated.insert("decrypt");
        gcm.decrypt(page, tag)
    }

    fn cpu_svn(&self) -> [u8; 16] {
        CPU_SVN
    }

    fn sealing_root(&self, cpu: &mut Cpu, cpu_svn: [u8; 16]) -> Result<[u8; 32], FirmwareError> {
        match cpu.throttled {
            true => Err(FirmwareError::Throttled),
            false => Ok(zerocopy::transmute!([*b"a secret of chip", cpu_svn])),
        }
    }

    fn attest(&self, cpu: &mut Cpu, report_data: &[u8; 64]) -> Result<SnpReport, FirmwareError> {
        if cpu.throttled {
            return Err(FirmwareError::Throttled);
        }
        let mut report = [0; 0x4a0];
        report[0x50..0x90].copy_from_slice(report_data);
        Ok(report)
    }
}

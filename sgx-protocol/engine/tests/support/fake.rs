//! A platform in host memory, which panics when the engine breaks its contract.
//!
//! It executes nothing: a test scripts what each `run` does. So it cannot show
//! that a processor raises those events, nor anything about TLBs.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard};

use sgx_protocol::platform::*;

pub const PAGE: u64 = 4096;
pub const EPC_BASE: u64 = 0x1_2000_0000;

/// What the enclave does in one `run`.
pub type Step = Box<dyn FnOnce(&mut Context, &mut Cpu) -> Event + Send>;

#[derive(Default)]
pub struct Cpu {
    pub index: usize,
    pub script: VecDeque<Step>,
    pub tick_elapsed: bool,
    /// Each runs when the engine forgets a tick. The next tick then comes at once.
    pub after_ticks: VecDeque<Box<dyn FnOnce() + Send>>,
    /// Runs in the middle of long work, when the engine next asks about the tick.
    pub meanwhile: Option<Box<dyn FnOnce() + Send>>,
    /// One word stands for all vector registers: the caller's, and ring 3's.
    pub caller_vectors: u64,
    pub vectors: u64,
    pub xcr0: u64,
    /// The components that the caller's XCR0 lacks.
    pub disabled: u64,
    pub last_enclave: u64,
}

/// Where XMM0 and the header's reserved bytes lie in an XSAVE area.
pub const XSAVE_XMM0: usize = 160;
pub const XSAVE_RESERVED: Range<usize> = 520..536;

/// An XFRM whose XSAVE area fills a whole page.
pub const LARGE_XFRM: u64 = 0xe7;

/// A TCB in Milan's layout, and guest SVN 0x102.
pub const CPUSVN: [u8; 16] = [3, 1, 0, 0, 0, 0, 8, 115, 2, 1, 0, 0, 0, 0, 0, 0];

/// A space costs one page of the EPC, whose number names it.
pub struct Space(EpcPage);

#[derive(Default)]
pub struct State {
    guest: HashMap<u64, Vec<u8>>,
    /// Guest pages that can be read but not written or mapped.
    pub calling_areas: HashSet<u64>,
    /// When the first address is written, the guest clears the word at the second.
    pub clear_on_write: Option<(u64, u64)>,
    epc: Vec<Option<Vec<u8>>>,
    spaces: HashMap<u32, BTreeMap<u64, (Frame, Access)>>,
    /// How the next requests to the firmware fail.
    pub firmware_errors: VecDeque<FirmwareError>,
    /// How many requests the firmware has had, failed ones included.
    pub firmware_requests: u32,
}

impl State {
    fn ask_firmware(&mut self) -> Result<u32, FirmwareError> {
        self.firmware_requests += 1;
        let error = self.firmware_errors.pop_front();
        error.map_or(Ok(self.firmware_requests), Err)
    }

    fn guest(&mut self, address: u64, length: usize) -> Result<&mut [u8], NotGuestMemory> {
        let page = self
            .guest
            .get_mut(&(address - address % PAGE))
            .ok_or(NotGuestMemory)?;
        Ok(&mut page[(address % PAGE) as usize..][..length])
    }

    fn epc(&mut self, page: EpcPage, offset: usize, length: usize) -> &mut [u8] {
        assert!(
            !self.spaces.contains_key(&page.0),
            "{page:?} is a page table"
        );
        &mut self.epc[page.0 as usize]
            .as_mut()
            .expect("the page is allocated")[offset..][..length]
    }

    fn tables(&mut self, space: &Space) -> &mut BTreeMap<u64, (Frame, Access)> {
        self.spaces.get_mut(&space.0.0).unwrap()
    }
}

pub struct Fake {
    state: Mutex<State>,
    next_random: AtomicU8,
    pub cpu_svn: [u8; 16],
    /// A sealing root is this, followed by its CPUSVN.
    pub chip: [u8; 16],
}

impl Fake {
    /// Its random bytes count up from `seed`.
    pub fn new(epc_pages: usize, seed: u8) -> Self {
        let state = State {
            epc: vec![None; epc_pages],
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            next_random: seed.into(),
            cpu_svn: CPUSVN,
            chip: *b"a secret of chip",
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes new, contiguous guest pages that start with `content`.
    pub fn guest_memory(&self, content: &[u8]) -> u64 {
        let guest = &mut self.state().guest;
        let start = (guest.len() as u64 + 1) * PAGE;
        let mut content = content.to_vec();
        content.resize(content.len().max(1).next_multiple_of(PAGE as usize), 0);
        let addresses = (start..).step_by(PAGE as usize);
        guest.extend(addresses.zip(content.chunks(PAGE as usize).map(Vec::from)));
        start
    }

    /// Frees all guest pages, for a fuzzer that keeps its engine.
    #[allow(dead_code, reason = "no test runs that long")]
    pub fn forget_guest_memory(&self) {
        self.state().guest.clear();
    }

    /// Every mapping of every space, with the EPC page that the space took.
    pub fn all_mappings(&self) -> Vec<(u32, u64, Frame, Access)> {
        let spaces = &self.state().spaces;
        let of_space = |(&root, tables): (&u32, &BTreeMap<_, _>)| {
            Vec::from_iter((tables.iter()).map(|(&at, &(frame, access))| (root, at, frame, access)))
        };
        spaces.iter().flat_map(of_space).collect()
    }

    /// What the spaces map at `linear`.
    pub fn mappings(&self, linear: u64) -> Vec<(Frame, Access)> {
        self.state()
            .spaces
            .values()
            .filter_map(|tables| tables.get(&linear).copied())
            .collect()
    }
}

impl Platform for Fake {
    type Cpu = Cpu;
    type Space = Space;

    fn cpu_index(&self, cpu: &Cpu) -> usize {
        cpu.index
    }

    fn read_guest(&self, address: u64, into: &mut [u8]) -> Result<(), NotGuestMemory> {
        into.copy_from_slice(self.state().guest(address, into.len())?);
        Ok(())
    }

    fn write_guest(&self, address: u64, from: &[u8]) -> Result<(), NotGuestMemory> {
        let mut state = self.state();
        if state.calling_areas.contains(&(address - address % PAGE)) {
            return Err(NotGuestMemory);
        }
        state.guest(address, from.len())?.copy_from_slice(from);
        if let Some((_, word)) = state.clear_on_write.filter(|(at, _)| *at == address) {
            state.guest(word, 8)?.fill(0);
        }
        Ok(())
    }

    fn epc(&self) -> Range<u64> {
        EPC_BASE..EPC_BASE + self.state().epc.len() as u64 * PAGE
    }

    fn free_epc_pages(&self) -> u32 {
        self.state()
            .epc
            .iter()
            .filter(|page| page.is_none())
            .count() as u32
    }

    fn allocate_epc(&self) -> Result<EpcPage, OutOfEpc> {
        let epc = &mut self.state().epc;
        let index = epc.iter().position(Option::is_none).ok_or(OutOfEpc)?;
        epc[index] = Some(vec![0; PAGE as usize]);
        Ok(EpcPage(index as u32))
    }

    fn free_epc(&self, page: EpcPage) {
        let mut state = self.state();
        let mut mapped = state.spaces.values().flat_map(BTreeMap::values);
        assert!(
            mapped.all(|(frame, _)| *frame != Frame::Epc(page)),
            "{page:?} is mapped"
        );
        assert!(
            !state.spaces.contains_key(&page.0),
            "{page:?} is a page table"
        );
        state.epc[page.0 as usize]
            .take()
            .expect("the page is allocated");
    }

    fn read_epc(&self, page: EpcPage, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(self.state().epc(page, offset, into.len()));
    }

    fn write_epc(&self, page: EpcPage, offset: usize, from: &[u8]) {
        self.state()
            .epc(page, offset, from.len())
            .copy_from_slice(from);
    }

    fn create_space(&self) -> Result<Space, OutOfEpc> {
        let page = self.allocate_epc()?;
        self.state().spaces.insert(page.0, BTreeMap::new());
        Ok(Space(page))
    }

    fn map(&self, space: &Space, linear: u64, frame: Frame, new: Access) -> Result<(), MapError> {
        assert!(linear < 1 << 47 && linear.is_multiple_of(PAGE));
        let mut state = self.state();
        match frame {
            Frame::Epc(page) => _ = state.epc(page, 0, 0),
            Frame::Guest(address) => {
                assert!(!new.execute && address.is_multiple_of(PAGE));
                if !state.guest.contains_key(&address) || state.calling_areas.contains(&address) {
                    return Err(MapError::NotGuestMemory);
                }
            }
        }
        if let Some(&(mapped, old)) = state.tables(space).get(&linear)
            && (mapped != frame || old.write && !new.write || old.execute && !new.execute)
        {
            return Err(MapError::Occupied);
        }
        state.tables(space).insert(linear, (frame, new));
        Ok(())
    }

    fn translate(&self, space: &Space, linear: u64) -> Option<(Frame, Access)> {
        assert!(linear < 1 << 47);
        self.state().tables(space).get(&linear).copied()
    }

    fn unmap(&self, cpu: &mut Cpu, space: &Space, linear: Range<u64>) -> Result<(), Unfinished> {
        assert!(linear.start <= linear.end && linear.end <= 1 << 47);
        if cpu.tick_elapsed {
            return Err(Unfinished);
        }
        self.state()
            .tables(space)
            .retain(|address, _| !linear.contains(address));
        Ok(())
    }

    fn destroy_space(&self, cpu: &mut Cpu, space: Space) -> Result<(), Space> {
        if cpu.tick_elapsed {
            return Err(space);
        }
        self.state().spaces.remove(&space.0.0);
        self.free_epc(space.0);
        Ok(())
    }

    fn xsave_size(&self, xfrm: u64) -> Option<usize> {
        match xfrm {
            0x1 | 0x3 => Some(576),
            0x7 => Some(832),
            // With the 184 bytes of registers this fills a page exactly.
            0x207 => Some(3912),
            LARGE_XFRM => Some(4096),
            _ => None,
        }
    }

    fn caller_xcr0(&self, cpu: &mut Cpu) -> u64 {
        !cpu.disabled
    }

    fn import_vectors(&self, cpu: &mut Cpu, xfrm: u64) {
        (cpu.xcr0, cpu.vectors) = (xfrm, cpu.caller_vectors);
    }

    fn export_vectors(&self, cpu: &mut Cpu) {
        cpu.caller_vectors = std::mem::take(&mut cpu.vectors);
        cpu.xcr0 = 0;
    }

    fn restore_vectors(&self, cpu: &mut Cpu, xfrm: u64, area: &[u8]) -> bool {
        assert_eq!(Some(area.len()), self.xsave_size(xfrm));
        let valid = area[XSAVE_RESERVED] == [0; 16];
        if valid {
            cpu.xcr0 = xfrm;
            cpu.vectors = u64::from_le_bytes(*area[XSAVE_XMM0..].first_chunk().unwrap());
        }
        valid
    }

    fn save_vectors(&self, cpu: &mut Cpu, area: &mut [u8]) {
        assert_eq!(Some(area.len()), self.xsave_size(cpu.xcr0));
        area[XSAVE_XMM0..][..8].copy_from_slice(&cpu.vectors.to_le_bytes());
        area[512..520].copy_from_slice(&cpu.xcr0.to_le_bytes());
        (cpu.xcr0, cpu.vectors, cpu.caller_vectors) = (0, 0, 0);
    }

    fn run(&self, cpu: &mut Cpu, _: &Space, enclave: u64, context: &mut Context) -> Event {
        assert_ne!(cpu.xcr0, 0, "no vector state is loaded");
        cpu.last_enclave = enclave;
        cpu.script
            .pop_front()
            .expect("the enclave ran beyond its script")(context, cpu)
    }

    fn tick_elapsed(&self, cpu: &mut Cpu) -> bool {
        if let Some(work) = cpu.meanwhile.take() {
            work();
        }
        cpu.tick_elapsed
    }

    fn forget_tick(&self, cpu: &mut Cpu) {
        if let Some(work) = cpu.after_ticks.pop_front() {
            work();
        }
    }

    fn random(&self, into: &mut [u8]) {
        into.fill_with(|| self.next_random.fetch_add(1, Ordering::Relaxed));
    }

    fn cpu_svn(&self) -> [u8; 16] {
        self.cpu_svn
    }

    fn sealing_root(&self, _: &mut Cpu, cpu_svn: [u8; 16]) -> Result<[u8; 32], FirmwareError> {
        self.state().ask_firmware()?;
        Ok(zerocopy::transmute!([self.chip, cpu_svn]))
    }

    /// The report has only the number of its request, at the start, and its data.
    fn attest(&self, _: &mut Cpu, report_data: &[u8; 64]) -> Result<SnpReport, FirmwareError> {
        let mut report = [0; 0x4a0];
        report[..4].copy_from_slice(&self.state().ask_firmware()?.to_le_bytes());
        report[0x50..0x90].copy_from_slice(report_data);
        Ok(report)
    }
}

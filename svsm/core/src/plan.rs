//! Dividing RAM between the monitor and the guest at boot. The memory map, the number of vCPUs and
//! the pool's size all come from the host, and are not measured.

use core::ops::Range;
use core::sync::atomic::AtomicU32;

use igvm_defs::{IGVM_VHS_MEMORY_MAP_ENTRY as MapEntry, MemoryMapEntryType};
use snp::{LARGE_PAGE_SIZE, PAGE_SIZE};

use crate::frames::{Frames, FramesBuilder, Role};
use crate::image::{ADDRESS_LIMIT, BASE, CPU_BLOCK_SIZE, CPU_BLOCKS, GUEST_VMSA, Program};

const FOUR_GIB: u64 = 1 << 32;
/// The host's map lists this range as RAM, but it holds video memory and ROMs. The monitor could
/// not zero it after validating it, so the guest may not have it validated.
const LEGACY_HOLE: Range<u64> = 0xA_0000..0x10_0000;
/// The addresses of the interrupt controllers and of OVMF, where the host may not list RAM.
const DEVICES: Range<u64> = 0xFE00_0000..FOUR_GIB;
/// How much RAM the guest keeps between the monitor and 4 GiB, to load a kernel into.
const GUEST_LOW_RAM: u64 = 128 << 20;

/// Why the VM cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanError {
    /// The map is out of order, overlaps itself or devices, or reaches too high.
    BadMap,
    /// The pool's size is zero or not a multiple of 2 MiB.
    BadPoolSize,
    /// The monitor and the pool do not fit.
    TooLittleMemory,
}

fn addresses(entry: &MapEntry) -> Option<Range<u64>> {
    let start = entry.starting_gpa_page_number.checked_mul(PAGE_SIZE)?;
    Some(start..start.checked_add(entry.number_of_pages.checked_mul(PAGE_SIZE)?)?)
}

fn ram(map: &[MapEntry]) -> impl Iterator<Item = Range<u64>> {
    map.iter()
        .filter(|entry| entry.entry_type == MemoryMapEntryType::MEMORY)
        .filter_map(addresses)
}

/// Where the monitor's memory is. The ranges are aligned to 2 MiB. They are disjoint, except that
/// `program_pool` lies inside `fixed`.
#[derive(Debug)]
pub struct Plan<'a> {
    map: &'a [MapEntry],
    /// The image and the vCPUs' blocks. It begins with `program_pool`.
    pub fixed: Range<u64>,
    /// The frame record, followed by the heap.
    pub tables: Range<u64>,
    /// The size of the frame record in bytes.
    pub record_size: u64,
    /// The pool of pages for enclaves, which follows the tables.
    pub pool: Range<u64>,
    /// The pool of pages for the compartment, which is empty in an image without a program.
    pub program_pool: Range<u64>,
}

impl<'a> Plan<'a> {
    /// Checks the host's map, which ends at its first empty entry, and finds room in it for the
    /// monitor and the pool. `heap_size` is called only after `pool_size` has passed its checks.
    pub fn new(
        map: &'a [MapEntry],
        cpus: usize,
        pool_size: u64,
        heap_size: impl FnOnce() -> u64,
    ) -> Result<Self, PlanError> {
        let map = map
            .split(|entry| entry.number_of_pages == 0)
            .next()
            .unwrap_or_default();
        let mut end = 0;
        for entry in map {
            end = addresses(entry)
                .filter(|range| range.start >= end)
                .ok_or(PlanError::BadMap)?
                .end;
        }
        if ram(map).any(|ram| {
            ram.end > ADDRESS_LIMIT || ram.start < DEVICES.end && DEVICES.start < ram.end
        }) {
            return Err(PlanError::BadMap);
        }
        if pool_size == 0 || !pool_size.is_multiple_of(LARGE_PAGE_SIZE) {
            return Err(PlanError::BadPoolSize);
        }

        let fixed =
            BASE..(CPU_BLOCKS + cpus as u64 * CPU_BLOCK_SIZE).next_multiple_of(LARGE_PAGE_SIZE);
        let low = ram(map).find(|ram| ram.start <= BASE && fixed.end + GUEST_LOW_RAM <= ram.end);
        let low = low
            .filter(|_| pool_size < ADDRESS_LIMIT)
            .ok_or(PlanError::TooLittleMemory)?;
        let record_size = Frames::size_for(ram(map).fold(FOUR_GIB, |end, ram| end.max(ram.end)));
        let tables_size = (record_size + heap_size()).next_multiple_of(LARGE_PAGE_SIZE);
        let high = ram(map).filter(|ram| ram.start >= FOUR_GIB);
        let start = core::iter::once(fixed.end..low.end - GUEST_LOW_RAM)
            .chain(high)
            .map(|room| room.start.next_multiple_of(LARGE_PAGE_SIZE)..room.end)
            .find(|room| room.start + tables_size + pool_size <= room.end)
            .ok_or(PlanError::TooLittleMemory)?
            .start;
        let tables = start..start + tables_size;
        Ok(Self {
            map,
            fixed,
            record_size,
            pool: tables.end..tables.end + pool_size,
            program_pool: BASE..BASE,
            tables,
        })
    }

    /// Adds the memory of the image's program, whose place is measured and so needs no check.
    pub fn with_program(mut self, program: &Program) -> Self {
        let end = BASE - program.contents_size;
        self.program_pool = end - program.pool_size..end;
        self.fixed.start = self.program_pool.start;
        self
    }

    /// Makes the frame record, in `record_size` bytes of storage, with each frame's first role.
    pub fn frames<'r>(&self, records: &'r mut [AtomicU32]) -> Frames<'r> {
        let unvalidated = |frames: FramesBuilder<'r>, ram| frames.assign(ram, Role::Unvalidated);
        ram(self.map)
            .fold(FramesBuilder::new(records), unvalidated)
            .assign(LEGACY_HOLE, Role::Absent)
            .assign(self.fixed.clone(), Role::Monitor)
            .assign(self.tables.clone(), Role::Monitor)
            .assign(self.pool.clone(), Role::Pool)
            .assign(self.program_pool.clone(), Role::Pool)
            .assign(GUEST_VMSA..GUEST_VMSA + PAGE_SIZE, Role::Unvalidated)
            .finish()
    }

    /// The host's map without the monitor's memory.
    pub fn guest_map(&self) -> impl Iterator<Item = MapEntry> {
        let kept = [
            0..self.fixed.start,
            self.fixed.end..self.tables.start,
            self.pool.end..u64::MAX,
        ];
        self.map
            .iter()
            .filter_map(|entry| Some((entry, addresses(entry)?)))
            .flat_map(move |(entry, range)| {
                kept.clone().into_iter().filter_map(move |kept| {
                    let part = range.start.max(kept.start)..range.end.min(kept.end);
                    (!part.is_empty()).then(|| MapEntry {
                        starting_gpa_page_number: part.start / PAGE_SIZE,
                        number_of_pages: (part.end - part.start) / PAGE_SIZE,
                        entry_type: entry.entry_type,
                        flags: 0,
                        reserved: 0,
                    })
                })
            })
    }
}

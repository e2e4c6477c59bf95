use std::ops::Range;
use std::sync::atomic::AtomicU32;

use igvm_defs::{IGVM_VHS_MEMORY_MAP_ENTRY as MapEntry, MemoryMapEntryType};
use svsm_api::address::Gpa;
use svsm_core::frames::Role;
use svsm_core::image::{BASE, GUEST_VMSA, Program};
use svsm_core::plan::{Plan, PlanError};
use zerocopy::FromZeros;

const MIB: u64 = 1 << 20;

/// A map of RAM, from starts and ends in MiB.
fn map(ranges: &[(u64, u64)]) -> Vec<MapEntry> {
    let entry = |&(start, end): &(u64, u64)| MapEntry {
        starting_gpa_page_number: start << 8,
        number_of_pages: (end - start) << 8,
        entry_type: MemoryMapEntryType::MEMORY,
        flags: 0,
        reserved: 0,
    };
    ranges.iter().map(entry).collect()
}

fn plan(map: &[MapEntry], pool: u64) -> Result<Plan<'_>, PlanError> {
    Plan::new(map, 2, pool, || MIB)
}

fn mib(range: &Range<u64>) -> (u64, u64) {
    (range.start / MIB, range.end / MIB)
}

#[test]
fn the_guest_gets_all_ram_but_the_monitors() {
    let host = map(&[(0, 1024), (0, 0), (7, 9)]);
    let plan = plan(&host, 64 * MIB).unwrap();
    assert_eq!(
        [&plan.fixed, &plan.tables, &plan.pool].map(mib),
        [(128, 132), (132, 138), (138, 202)]
    );
    assert_eq!(
        plan.guest_map().collect::<Vec<_>>(),
        map(&[(0, 128), (202, 1024)])
    );

    let mut records: Vec<_> = (0..plan.record_size / 4)
        .map(|_| AtomicU32::new(0))
        .collect();
    let frames = plan.frames(&mut records);
    let addresses = [
        0,
        0xA_0000,
        BASE,
        GUEST_VMSA,
        138 * MIB - 1,
        138 * MIB,
        202 * MIB,
        1024 * MIB,
    ];
    use Role::{Absent, Monitor, Pool, Unvalidated};
    assert_eq!(
        addresses.map(|address| frames.role(Gpa(address))),
        [
            Unvalidated,
            Absent,
            Monitor,
            Unvalidated,
            Monitor,
            Pool,
            Unvalidated,
            Absent
        ]
    );
}

#[test]
fn a_large_pool_goes_above_4_gib() {
    let host = map(&[(0, 2048), (4096, 12288)]);
    let plan = plan(&host, 4096 * MIB).unwrap();
    assert_eq!(mib(&plan.pool), (4110, 8206));
    assert_eq!(
        plan.guest_map().collect::<Vec<_>>(),
        map(&[(0, 128), (132, 2048), (8206, 12288)])
    );
}

#[test]
fn false_maps_and_sizes_are_refused() {
    let refusal = |ranges, pool| plan(&map(ranges), pool).unwrap_err();
    let overlapping = [(0, 1024), (512, 2048)];
    let unsorted = [(4096, 8192), (0, 1024)];
    for ranges in [
        &overlapping[..],
        &unsorted,
        &[(0, 4096)],
        &[(0, 1024), (4096, 5 << 20)],
        &[(0, 1 << 50)],
    ] {
        assert_eq!(refusal(ranges, 2 * MIB), PlanError::BadMap, "{ranges:?}");
    }
    for pool in [0, MIB, 2 * MIB + 4096] {
        assert_eq!(refusal(&[(0, 1024)], pool), PlanError::BadPoolSize);
    }
    for (ranges, pool) in [
        (&[][..], 2),
        (&[(0, 200)], 2),
        (&[(129, 1024)], 2),
        (&[(0, 1024)], 800),
        (&[(0, 1024)], u64::MAX / MIB - 1),
    ] {
        assert_eq!(
            refusal(ranges, pool * MIB),
            PlanError::TooLittleMemory,
            "{ranges:?}"
        );
    }
}

#[test]
fn a_compartments_program_and_pool_are_taken_from_the_guest_too() {
    let host = map(&[(0, 1024)]);
    let mut program = Program::new_zeroed();
    let plain = plan(&host, 64 * MIB).unwrap().with_program(&program);
    assert_eq!(
        Vec::from_iter(plain.guest_map()),
        map(&[(0, 128), (202, 1024)])
    );

    (program.contents_size, program.pool_size) = (6 * MIB, 8 * MIB);
    let plan = plain.with_program(&program);
    assert_eq!(
        Vec::from_iter(plan.guest_map()),
        map(&[(0, 114), (202, 1024)])
    );
    let mut records = Vec::from_iter((0..plan.record_size / 4).map(|_| AtomicU32::new(0)));
    let frames = plan.frames(&mut records);
    assert_eq!(
        [114 * MIB - 1, 114 * MIB, 122 * MIB - 1, 122 * MIB].map(|at| frames.role(Gpa(at))),
        [Role::Unvalidated, Role::Pool, Role::Pool, Role::Monitor]
    );
}

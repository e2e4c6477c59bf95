use snp::rmp::Failure;
use svsm_api::services::LogMemory;
use svsm_lock::{LOST_FRAME, PATCH, WATCH};

use super::machine::{CALLING_AREA, MONITOR, POOL, RAM_END, VMSA};
use super::*;

const CODE_PAGES: [u64; 4] = [TEXT, TEXT + (2 << 20) - 4096, MODULE[0], MODULE[1]];
const DATA_PAGES: [u64; 4] = [
    DATA,
    LARGE_DATA,
    LARGE_DATA + (2 << 20) - 4096,
    CALLING_AREA,
];

#[track_caller]
fn assert_holds(kernel: &Kernel) {
    let code = Permissions::READ | Permissions::SUPERVISOR_EXECUTE;
    assert_eq!(CODE_PAGES.map(|page| kernel.permissions(page)), [code; 4]);
    assert_eq!(
        DATA_PAGES.map(|page| kernel.permissions(page)),
        [NOT_FOR_RING_0; 4]
    );
    assert_eq!(kernel.permissions(TABLES), Permissions::READ);
    assert!(
        !CODE_PAGES
            .iter()
            .any(|&page| kernel.vm.model.page(page).stale_writer)
    );
    assert!(kernel.is_locked());
}

#[test]
fn a_lock_that_is_off_shows_only_its_tag_and_does_nothing() {
    let kernel = Kernel::new();
    assert_eq!(
        (kernel.lock.number(), kernel.lock.versions()),
        (0x4e4c_434b, 1..=1)
    );
    for number in [LOCK, PATCH, WATCH] {
        assert_eq!(kernel.call(number, LINEAR, 0), Err(Error::INVALID_REQUEST));
    }
    assert_eq!(kernel.call(5, 0, 0), Err(Error::UNSUPPORTED_CALL));
    kernel.prepare(&RANGES, &[], 0).unwrap();
    assert_eq!(
        kernel.status()[..],
        [&b"NestedSGX lock 1"[..], &[0; 40]].concat()
    );
    assert_eq!(
        [TEXT, TABLES].map(|page| kernel.permissions(page)),
        [Permissions::all(); 2]
    );
}

#[test]
fn ring_0_may_run_only_the_code_and_nobody_may_write_it() {
    let kernel = Kernel::new();
    for page in [MODULE[0], DATA] {
        kernel
            .vm
            .model
            .with(page, |page| page.permissions[3] = Permissions::all());
    }
    kernel
        .prepare(&RANGES, &[[LINEAR, 0, 0, 2 << 32]], 7)
        .unwrap();
    kernel.call(LOCK, 0, 0).unwrap();
    assert_holds(&kernel);
    let numbers = [1, 7 | 1 << 32, (2u64 << 20) + 8192, 0, 0];
    assert_eq!(kernel.status()[16..], *numbers.as_bytes());
    assert_eq!(kernel.records(), [kernel.status()]);
    for number in [PREPARE, LOCK] {
        assert_eq!(
            kernel.call(number, TABLES + 4096, 0),
            Err(Error::INVALID_REQUEST)
        );
    }
}

#[test]
fn it_stops_at_each_tick_and_is_not_attested_before_its_end() {
    for only_small_pages in [false, true] {
        let kernel = Kernel::new();
        *kernel.vm.model.only_small_pages.lock().unwrap() = only_small_pages;
        kernel.services.always_ticks.store(true, Relaxed);
        kernel.prepare(&RANGES, &[], 0).unwrap();
        let mut calls = 1;
        while kernel.call(LOCK, 0, 0) == Err(Error::INCOMPLETE) {
            assert!(!kernel.is_locked());
            calls += 1;
        }
        assert!(calls > 2 * RAM_END / (2 << 20), "{calls}");
        assert_holds(&kernel);
    }
}

#[test]
fn no_call_gives_code_or_tables_another_role_or_writes_them() {
    let Kernel { vm, .. } = Kernel::locked(&[], 0);
    assert_eq!(
        vm.guest.memory().take_for_log(Gpa(TEXT)),
        Err(Error::INVALID_ADDRESS)
    );
    for page in [TEXT + 4096, MODULE[0], TABLES] {
        let refused = Err(Error::INVALID_ADDRESS);
        assert_eq!(vm.write(page, &[1]), Err(NotGuestMemory));
        assert_eq!([vm.invalidate(page), vm.validate(page)], [refused; 2]);
        assert_eq!(vm.create_vcpu(8, page, DATA), refused);
        assert_eq!(vm.guest.remap_calling_area(0, Gpa(page)), refused);
        assert!(
            vm.guest
                .memory()
                .frames()
                .pin(Gpa(page), &[Role::Guest])
                .is_none()
        );
    }
}

#[test]
fn every_page_that_the_guest_gets_later_is_data() {
    let (kernel, area, vmsa) = (Kernel::locked(&[], 0), 0xB0_0000, 0xB0_1000);
    let vm = kernel.vm;
    vm.invalidate(DATA).unwrap();
    vm.validate(DATA).unwrap();
    vm.pvalidate(0xC0_0000, PageSize::Large, true).unwrap();
    assert_eq!(
        [DATA, 0xC0_0000].map(|page| kernel.permissions(page)),
        [NOT_FOR_RING_0; 2]
    );

    vm.prepare_vcpu(vmsa, area, |state| state.vmpl = 0);
    assert_eq!(vm.create_vcpu(8, vmsa, area), Err(Error::INVALID_PARAMETER));
    assert_eq!(kernel.permissions(vmsa), NOT_FOR_RING_0);
    vm.prepare_vcpu(vmsa, area, |_| {});
    vm.create_vcpu(8, vmsa, area).unwrap();
    vm.guest.delete_vcpu(Gpa(vmsa)).unwrap();
    assert_eq!(
        [vmsa, area].map(|page| kernel.permissions(page)),
        [NOT_FOR_RING_0; 2]
    );
}

#[test]
fn code_that_an_enclave_maps_is_not_locked_until_it_is_unmapped() {
    let kernel = Kernel::new();
    let frames = kernel.vm.guest.memory().frames();
    let [code, _data] = [TEXT + 8192, DATA].map(|page| frames.pin(Gpa(page), &[Role::Guest]));
    kernel.prepare(&RANGES, &[], 0).unwrap();
    assert_eq!(kernel.call(LOCK, 0, 0), Err(Failure::IN_USE.into()));
    assert!(!kernel.is_locked());
    drop(code);
    kernel.call(LOCK, 0, 0).unwrap();
    assert_holds(&kernel);
}

#[test]
fn only_ordinary_memory_becomes_code_or_tables() {
    for page in [
        VMSA,
        CALLING_AREA,
        MONITOR,
        POOL,
        TABLES,
        0xB0_0000,
        RAM_END,
        u64::MAX << 12,
    ] {
        let kernel = Kernel::new();
        kernel.prepare(&[[LINEAR, page, 4096, 0]], &[], 0).unwrap();
        assert_eq!(
            kernel.call(LOCK, 0, 0),
            Err(Error::INVALID_ADDRESS),
            "{page:#x}"
        );
        assert!(!kernel.is_locked());
    }
    let kernel = Kernel::new();
    assert_eq!(kernel.prepare(&[], &[], 0), Err(Error::INVALID_PARAMETER));
    assert_eq!(
        kernel.call(PREPARE, MONITOR, 0),
        Err(Error::INVALID_ADDRESS)
    );
    kernel
        .vm
        .write(TABLES + 32, [1u32, u32::MAX].as_bytes())
        .unwrap();
    assert_eq!(
        kernel.call(PREPARE, TABLES + 32, 0),
        Err(Error::INVALID_PARAMETER)
    );
    kernel
        .vm
        .write(TABLES, [1u32, u32::MAX].as_bytes())
        .unwrap();
    kernel.call(PREPARE, TABLES, 0).unwrap();
    assert_eq!(kernel.call(LOCK, 0, 0), Err(Error::INVALID_ADDRESS));
}

/// The host could put the page back afterwards, with all its permissions.
#[test]
fn a_page_that_the_host_holds_refuses_the_lock_before_anything_changes() {
    for is_noticed_earlier in [false, true] {
        let (kernel, page) = (Kernel::new(), LARGE_DATA + 0x5000);
        kernel.vm.model.with(page, |page| page.validated = false);
        if is_noticed_earlier {
            kernel.vm.invalidate(page).unwrap_err();
        }
        kernel.prepare(&RANGES, &[], 0).unwrap();
        assert_eq!(kernel.call_on(0, LOCK, 0, 0), (Err(LOST_FRAME), page));
        kernel.vm.validate(0xB0_0000).unwrap();
        let pages = [TEXT, TABLES, DATA, LARGE_DATA, 0xB0_0000];
        assert_eq!(
            pages.map(|page| kernel.permissions(page)),
            [Permissions::all(); 5]
        );
    }
}

#[test]
fn a_page_that_the_host_takes_in_the_middle_is_not_skipped() {
    let kernel = Kernel::new();
    kernel.services.always_ticks.store(true, Relaxed);
    kernel.prepare(&RANGES, &[], 0).unwrap();
    while kernel.vm.role(TABLES) != Role::Table {
        assert_eq!(kernel.call(LOCK, 0, 0), Err(Error::INCOMPLETE));
    }
    kernel.services.always_ticks.store(false, Relaxed);
    kernel
        .vm
        .model
        .with(LARGE_DATA, |page| page.validated = false);
    assert_eq!(
        [(); 2].map(|()| kernel.call(LOCK, 0, 0)),
        [Err(Error::INVALID_ADDRESS); 2]
    );
    assert!(!kernel.is_locked());
    kernel
        .vm
        .model
        .with(LARGE_DATA, |page| page.validated = true);
    kernel.call(LOCK, 0, 0).unwrap();
    assert_holds(&kernel);
}

#[test]
fn the_lock_is_not_attested_before_the_log_has_its_record() {
    let kernel = Kernel::new();
    kernel.services.log_is_busy.store(true, Relaxed);
    kernel.prepare(&RANGES, &[], 0).unwrap();
    assert_eq!(kernel.call(LOCK, 0, 0), Err(Error::BUSY));
    assert!(!kernel.is_locked());
    kernel.services.log_is_busy.store(false, Relaxed);
    kernel.call(LOCK, 0, 0).unwrap();
    assert_eq!(kernel.records(), [kernel.status()]);
}

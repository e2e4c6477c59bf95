use snp::rmp::PageSize::Large;
use snp::rmp::{Failure, Permissions};
use snp::svsm::{Error, PvalidateEntry};
use svsm_api::address::Gpa;
use svsm_api::services::NotGuestMemory;
use svsm_core::frames::Role;

use crate::machine::{CALLING_AREA, FREE, HOLE, MONITOR, POOL, RAM_END, VMSA, Vm};

#[test]
fn a_validated_page_is_zeroed_and_open_to_the_guest_alone() {
    let vm = Vm::new();
    vm.validate(FREE).unwrap();
    let (page, none) = (vm.model.page(FREE), Permissions::empty());
    assert_eq!(page.bytes, [0; 4096]);
    assert_eq!(page.permissions, [none, none, Permissions::all(), none]);

    vm.model
        .with(FREE, |page| page.permissions[3] = Permissions::READ);
    vm.invalidate(FREE).unwrap();
    assert_eq!(vm.model.page(FREE).permissions, [none; 4]);
    assert_eq!(
        (vm.model.page(FREE).validated, vm.role(FREE)),
        (false, Role::Unvalidated)
    );
}

#[test]
fn memory_that_is_not_the_guests_is_never_touched() {
    let vm = Vm::new();
    for address in [MONITOR, POOL, FREE - 4096, VMSA, RAM_END, u64::MAX - 4095] {
        assert_eq!(
            vm.validate(address),
            Err(Error::INVALID_ADDRESS),
            "{address:#x}"
        );
        assert_eq!(
            vm.invalidate(address),
            Err(Error::INVALID_ADDRESS),
            "{address:#x}"
        );
        assert_eq!(vm.read(address, &mut [0; 8]), Err(NotGuestMemory));
        assert_eq!(vm.write(address, &[0]), Err(NotGuestMemory));
    }
    assert_eq!(vm.invalidate(CALLING_AREA), Err(Error::INVALID_ADDRESS));
    assert_eq!(vm.read(FREE, &mut [0]), Err(NotGuestMemory));

    vm.validate(MONITOR - 4096).unwrap();
    assert_eq!(vm.write(MONITOR - 4, &[1; 4]), Ok(()));
    assert_eq!(vm.write(MONITOR - 4, &[1; 5]), Err(NotGuestMemory));
    assert_eq!(vm.read(MONITOR - 4, &mut [0; 5]), Err(NotGuestMemory));
}

#[test]
fn an_address_is_not_validated_twice_when_the_host_swaps_its_page() {
    let vm = Vm::new();
    vm.validate(FREE).unwrap();
    vm.model.with(FREE, |page| page.validated = false);

    assert_eq!(vm.validate(FREE), Err(Error::UNCHANGED));
    assert_eq!(vm.read(FREE, &mut [0]), Err(NotGuestMemory));
    assert_eq!(vm.invalidate(FREE), Err(Error::INVALID_ADDRESS));
    assert_eq!(vm.validate(FREE), Err(Error::INVALID_ADDRESS));
    assert_eq!(
        (vm.model.page(FREE).validated, vm.role(FREE)),
        (false, Role::Lost)
    );
}

#[test]
fn a_page_that_is_valid_against_the_record_is_not_handed_over() {
    let vm = Vm::new();
    vm.model.with(FREE, |page| page.validated = true);
    assert_eq!(vm.validate(FREE), Err(Error::INVALID_ADDRESS));
    assert_eq!(vm.model.page(FREE).permissions, [Permissions::empty(); 4]);
}

#[test]
fn an_unchanged_page_is_an_error_unless_the_guest_says_otherwise() {
    let vm = Vm::new();
    assert_eq!(vm.invalidate(FREE), Err(Error::UNCHANGED));
    let entry = PvalidateEntry {
        address: FREE,
        size: Large,
        validate: false,
        ignore_unchanged: true,
    };
    assert_eq!(vm.guest.memory().pvalidate(entry), Ok(()));
}

#[test]
fn a_large_page_changes_whole_or_not_at_all() {
    let vm = Vm::new();
    let last = FREE + 511 * 4096;
    vm.validate(last).unwrap();
    assert_eq!(
        vm.pvalidate(FREE, Large, true),
        Err(Failure::SIZE_MISMATCH.into())
    );
    assert_eq!(vm.role(FREE), Role::Unvalidated);

    vm.invalidate(last).unwrap();
    vm.pvalidate(FREE, Large, true).unwrap();
    *vm.model.only_small_pages.lock().unwrap() = true;
    assert_eq!(
        vm.pvalidate(FREE, Large, false),
        Err(Failure::SIZE_MISMATCH.into())
    );
    assert_eq!([vm.role(FREE), vm.role(last)], [Role::Guest; 2]);
}

#[test]
fn a_frame_that_ring_3_maps_keeps_its_role() {
    let vm = Vm::new();
    let (frames, spare, in_use) = (
        vm.guest.memory().frames(),
        FREE + 0x2000,
        Err(Failure::IN_USE.into()),
    );
    let mapped = FREE + 0x1000;
    vm.prepare_vcpu(mapped, spare, |_| {});
    let pin = frames.pin(Gpa(mapped), &[Role::Guest]).unwrap();

    assert_eq!(vm.invalidate(mapped), in_use);
    assert_eq!(vm.create_vcpu(8, mapped, spare), in_use);
    assert_eq!(vm.guest.remap_calling_area(0, Gpa(mapped)), in_use);

    drop(pin);
    vm.create_vcpu(8, mapped, spare).unwrap();
    assert!(
        [mapped, spare]
            .iter()
            .all(|&page| frames.pin(Gpa(page), &[Role::Guest]).is_none())
    );
}

#[test]
fn a_page_that_is_lent_can_never_be_run_or_named_in_a_call() {
    let vm = Vm::new();
    vm.model
        .with(HOLE, |page| (page.validated, page.bytes[0]) = (true, 0));
    vm.guest.memory().lend(Gpa(HOLE)).unwrap();
    assert_eq!(
        vm.model.page(HOLE).permissions[2],
        Permissions::READ | Permissions::WRITE
    );
    assert_eq!(
        [vm.invalidate(HOLE), vm.validate(HOLE)],
        [Err(Error::INVALID_ADDRESS); 2]
    );
    assert_eq!(
        vm.guest.memory().lend(Gpa(MONITOR)),
        Err(Error::INVALID_ADDRESS)
    );
}

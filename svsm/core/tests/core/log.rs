use snp::rmp::PageSize::Large;
use snp::rmp::{Failure, Permissions};
use snp::svsm::Error;
use svsm_api::address::Gpa;
use svsm_api::services::{LogMemory, NotGuestMemory};
use svsm_core::frames::Role;

use crate::machine::{CALLING_AREA, FREE, MONITOR, POOL, RAM_END, VMSA, Vm};

const LAST: u64 = FREE + (2 << 20) - 4096;

fn with_a_block() -> Vm<'static> {
    let vm = Vm::new();
    vm.pvalidate(FREE, Large, true).unwrap();
    vm
}

fn take(vm: &Vm, block: u64) -> Result<(), Error> {
    vm.guest.memory().take_for_log(Gpa(block))
}

#[test]
fn the_guest_can_only_read_a_block_of_the_log_and_never_gets_it_back() {
    let (vm, none) = (with_a_block(), Permissions::empty());
    vm.model
        .with(LAST, |page| page.permissions[3] = Permissions::all());
    take(&vm, FREE).unwrap();
    for address in [FREE + 4096, LAST] {
        vm.guest
            .memory()
            .write_log(Gpa(address), b"record")
            .unwrap();
        assert_eq!(vm.write(address, &[0]), Err(NotGuestMemory));
        assert_eq!(vm.invalidate(address), Err(Error::INVALID_ADDRESS));
        assert_eq!(vm.validate(address), Err(Error::INVALID_ADDRESS));
        assert_eq!(
            vm.create_vcpu(0, address, CALLING_AREA),
            Err(Error::INVALID_ADDRESS)
        );
        assert_eq!(
            vm.guest.remap_calling_area(0, Gpa(address)),
            Err(Error::INVALID_ADDRESS)
        );
        let page = vm.model.page(address);
        assert_eq!(page.permissions, [none, none, Permissions::READ, none]);
        assert!(!page.stale_writer && page.bytes.starts_with(b"record"));
    }
    assert_eq!(take(&vm, FREE), Err(Error::INVALID_ADDRESS));
}

#[test]
fn only_a_whole_block_of_unused_guest_memory_becomes_the_log() {
    let vm = with_a_block();
    for block in [0, MONITOR, POOL, LAST + 4096, RAM_END, u64::MAX << 21] {
        assert_eq!(take(&vm, block), Err(Error::INVALID_ADDRESS), "{block:#x}");
    }
    assert_eq!(take(&vm, FREE + 4096), Err(Error::INVALID_PARAMETER));
    let mapped = vm.guest.memory().frames().pin(Gpa(LAST), &[Role::Guest]);
    assert_eq!(take(&vm, FREE), Err(Failure::IN_USE.into()));
    drop(mapped);
    for address in [FREE, LAST, VMSA, CALLING_AREA, MONITOR, POOL] {
        assert_eq!(
            vm.guest.memory().write_log(Gpa(address), &[1]),
            Err(NotGuestMemory)
        );
    }
    assert_eq!(vm.model.page(FREE).permissions[2], Permissions::all());
}

/// The host could put the page back afterwards, with the guest's right to write it.
#[test]
fn a_block_with_a_page_that_the_host_withholds_is_lost() {
    let vm = with_a_block();
    vm.model.with(LAST, |page| page.validated = false);
    assert_eq!(take(&vm, FREE), Err(Error::INVALID_ADDRESS));
    assert_eq!([FREE, LAST].map(|page| vm.role(page)), [Role::Lost; 2]);
}

use std::mem::offset_of;

use snp::rmp::{Failure, PageSize};
use snp::svsm::{Error, PvalidateEntry, PvalidateHeader, call};
use snp::vectors::VectorState;
use snp::vmsa::{EFER_SVME, Vmsa};
use svsm_api::address::Gpa;
use svsm_api::services::GuestMemory;
use svsm_core::frames::Role;
use zerocopy::IntoBytes;

use crate::machine::{CALLING_AREA, FREE, MONITOR, VMSA, Vm};

const SUCCESS: Error = Error(0);
const LIST: u64 = CALLING_AREA + 8;

fn entry(address: u64, size: PageSize) -> u64 {
    PvalidateEntry {
        address,
        size,
        validate: true,
        ignore_unchanged: false,
    }
    .encode()
}

fn write_list(vm: &Vm, count: u16, entries: &[u64]) {
    vm.write(
        LIST,
        PvalidateHeader {
            count,
            next: 0,
            reserved: 0,
        }
        .as_bytes(),
    )
    .unwrap();
    vm.write(LIST + 8, entries.as_bytes()).unwrap();
}

/// The call's result, and how many entries are done.
fn pvalidate(vm: &Vm) -> (Error, u16) {
    let result = vm.call(call::PVALIDATE, LIST).0;
    (
        result,
        vm.guest
            .memory()
            .read_value::<PvalidateHeader>(Gpa(LIST))
            .unwrap()
            .next,
    )
}

#[test]
fn a_call_needs_both_a_vmgexit_and_the_pending_byte_and_is_taken_once() {
    let vm = Vm::new();
    assert!(vm.guest.take_call(1).is_none());
    vm.post_call();
    vm.set_register(offset_of!(Vmsa, exit_code), 0x60);
    assert!(vm.guest.take_call(0).is_none());
    assert_eq!(
        (vm.vmsa().efer, vm.model.page(CALLING_AREA).bytes[0]),
        (EFER_SVME, 1)
    );

    vm.post_call();
    assert!(vm.guest.take_call(0).is_some());
    assert!(vm.guest.take_call(0).is_none());
}

#[test]
fn a_caller_can_neither_run_nor_be_deleted_during_its_call() {
    let vm = Vm::new();
    vm.post_call();
    let caller = vm.guest.take_call(0).unwrap();
    assert_eq!(vm.vmsa().efer, 0);
    assert_eq!(vm.guest.delete_vcpu(Gpa(VMSA)), Err(Failure::IN_USE.into()));
    let (_, call) = caller.call().unwrap();
    caller.finish(&call, Err(Error::INVALID_REQUEST));
    assert_eq!((vm.vmsa().efer, vm.vmsa().rax), (EFER_SVME, 0x8000_0006));
}

#[test]
fn a_caller_whose_vmsa_was_gone_for_a_moment_is_not_served_and_never_runs_again() {
    for before_the_call in [true, false] {
        let vm = Vm::new();
        vm.post_call();
        let caller = vm.guest.take_call(0).unwrap();
        vm.model.with(VMSA, |page| page.validated = false);
        match before_the_call {
            true => assert_eq!(caller.call(), None),
            false => caller.set_xstate(&VectorState::INITIAL),
        }
        vm.model.with(VMSA, |page| page.validated = true);
        drop(caller);
        assert_eq!(vm.vmsa().efer, 0);
    }
}

#[test]
fn a_caller_that_cannot_be_stopped_keeps_its_call_pending() {
    let vm = Vm::new();
    vm.post_call();
    vm.model.with(VMSA, |page| page.misses_a_write = true);
    assert!(vm.guest.take_call(0).is_none());
    assert_eq!(vm.model.page(CALLING_AREA).bytes[0], 1);
    assert!(vm.guest.take_call(0).is_some());
}

#[test]
fn queries_are_answered_and_other_calls_refused() {
    let vm = Vm::new();
    assert_eq!(vm.call(call::QUERY_PROTOCOL, 1), (SUCCESS, 1 << 32 | 1));
    assert_eq!(
        vm.call(call::QUERY_PROTOCOL, 0x77 << 32 | 2),
        (SUCCESS, 3 << 32 | 2)
    );
    assert_eq!(vm.call(call::QUERY_PROTOCOL, 0x77 << 32 | 1), (SUCCESS, 0));
    assert_eq!(vm.call(call::QUERY_PROTOCOL, 1 << 32 | 1), (SUCCESS, 0));
    assert_eq!(vm.call(call::CONFIGURE_VTOM, 1), (SUCCESS, 0));
    assert_eq!(vm.call(call::CONFIGURE_VTOM, 2).0, Error::INVALID_REQUEST);
    assert_eq!(vm.call(4u32, 0).0, Error::UNSUPPORTED_CALL);
}

#[test]
fn a_listed_protocol_gets_its_calls_and_their_registers_come_back_whatever_the_result() {
    let vm = Vm::new();
    assert_eq!(vm.call(0x77_u64 << 32 | 5, 0x1234), (Error(5), 0));
    assert_eq!(vm.vmsa().r9, 0x1234);
    let unlisted = vm.call(0x78_u64 << 32 | 5, 0x1234);
    assert_eq!(unlisted, (Error::UNSUPPORTED_PROTOCOL, 0x1234));
}

#[test]
fn a_list_stops_at_its_first_bad_entry() {
    let small = PageSize::Small;
    let bad = [
        (entry(MONITOR, small), Error::INVALID_ADDRESS),
        (
            entry(FREE + 0x1000, PageSize::Large),
            Error::INVALID_PARAMETER,
        ),
        (entry(FREE + 0x1010, small), Error::INVALID_PARAMETER),
        (entry(FREE + 0x1000, small) | 2, Error::INVALID_PARAMETER),
    ];
    for (bad, error) in bad {
        let vm = Vm::new();
        write_list(
            &vm,
            3,
            &[entry(FREE, small), bad, entry(FREE + 0x2000, small)],
        );
        assert_eq!(pvalidate(&vm), (error, 1));
        assert_eq!(
            [vm.role(FREE), vm.role(FREE + 0x2000)],
            [Role::Guest, Role::Unvalidated]
        );
    }
}

#[test]
fn a_list_must_be_aligned_guest_memory_within_one_page() {
    let vm = Vm::new();
    let entries: Vec<_> = (0..510)
        .map(|page| entry(FREE + page * 4096, PageSize::Small))
        .collect();
    for count in [0, 511] {
        write_list(&vm, count, &entries);
        assert_eq!(pvalidate(&vm), (Error::INVALID_PARAMETER, 0));
    }
    write_list(&vm, 510, &entries);
    assert_eq!(
        vm.call(call::PVALIDATE, LIST + 4).0,
        Error::INVALID_PARAMETER
    );
    assert_eq!(vm.call(call::PVALIDATE, MONITOR).0, Error::INVALID_ADDRESS);
    assert_eq!(pvalidate(&vm), (SUCCESS, 510));
}

#[test]
fn a_long_list_takes_several_calls() {
    let vm = Vm::new();
    let entries: Vec<_> = (0..9)
        .map(|page| entry(FREE + (page << 21), PageSize::Large))
        .collect();
    write_list(&vm, 9, &entries);
    assert_eq!(pvalidate(&vm), (Error::INCOMPLETE, 8));
    assert_eq!(pvalidate(&vm), (SUCCESS, 9));
}

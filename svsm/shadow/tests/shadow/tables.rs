use sgx_protocol::platform::{Frame, MapError, Unfinished};

use crate::machine::*;

#[test]
fn new_space_gives_ring_3_nothing() {
    let machine = Machine::new();
    let root = machine.space().root();
    let entries = Vec::from_iter((0..512).map(|index| machine.entry(root, index)));
    assert_eq!(entries, [&[0; 511][..], &[MONITOR_ENTRY]].concat());
}

#[test]
fn processor_sees_the_access_that_was_given() {
    let machine = Machine::new();
    let (space, page) = (machine.space(), machine.shared.epc.allocate().unwrap());
    for (index, given, bits) in [
        (0, access(false, false), NO_EXECUTE),
        (1, access(true, false), WRITABLE | NO_EXECUTE),
        (2, access(false, true), 0),
        (3, access(true, true), WRITABLE),
    ] {
        let linear = LINEAR + index * PAGE;
        space.map(linear, Frame::Epc(page), given).unwrap();
        let entry = machine.walk(space.root(), linear).unwrap();
        let expected = machine.shared.epc.address(page) | bits;
        assert_eq!(entry & (ADDRESS | WRITABLE | NO_EXECUTE), expected);
        assert_eq!(space.translate(linear), Some((Frame::Epc(page), given)));
    }
}

#[test]
fn guest_memory_is_never_executable() {
    let machine = Machine::new();
    let space = machine.space();
    (space.map(LINEAR, Frame::Guest(GUEST), access(true, true))).unwrap();
    assert_ne!(machine.walk(space.root(), LINEAR).unwrap() & NO_EXECUTE, 0);
}

#[test]
fn code_is_found_only_within_one_executable_page_of_the_epc() {
    let machine = Machine::new();
    let (space, page) = (machine.space(), machine.shared.epc.allocate().unwrap());
    machine.shared.epc.write(page, 4093, &[1, 2, 3]);
    let is_code = |linear| space.is_code(linear, [1, 2, 3]);
    assert!(!is_code(LINEAR + 4093));
    (space.map(LINEAR, Frame::Epc(page), access(false, false))).unwrap();
    assert!(!is_code(LINEAR + 4093));
    (space.map(LINEAR, Frame::Epc(page), access(false, true))).unwrap();
    assert!(is_code(LINEAR + 4093) && !is_code(LINEAR + 4092));
    assert!(!is_code(LINEAR + 4094));
    (space.map(LINEAR + PAGE, Frame::Guest(GUEST), access(true, true))).unwrap();
    assert!(!is_code(LINEAR + PAGE));
}

#[test]
fn only_ordinary_memory_maps_as_the_guests() {
    let machine = Machine::new();
    let space = machine.space();
    for frame in [0, VMSA, EPC, space.root(), GUEST | C_BIT, !0 << 12] {
        let outcome = space.map(LINEAR, Frame::Guest(frame), access(false, false));
        assert_eq!(outcome, Err(MapError::NotGuestMemory));
    }
    assert_eq!(machine.walk(space.root(), LINEAR), None);
}

#[test]
fn mapping_can_widen_but_neither_narrow_nor_move() {
    let machine = Machine::new();
    let space = machine.space();
    let map = |frame, write| space.map(LINEAR, Frame::Guest(frame), access(write, false));
    assert_eq!(
        [false, false, true].map(|write| map(GUEST, write)),
        [Ok(()); 3]
    );
    assert_eq!(map(GUEST, false), Err(MapError::Occupied));
    assert_eq!(map(GUEST + PAGE, true), Err(MapError::Occupied));
    assert!(!machine.can_change_role(GUEST) && machine.can_change_role(GUEST + PAGE));

    space.unmap(&mut machine.cpu(0), 0..1 << 47).unwrap();
    assert!(machine.can_change_role(GUEST));
}

#[test]
fn full_epc_leaves_the_frame_unpinned() {
    let machine = Machine::new();
    let space = machine.space();
    while machine.shared.epc.allocate().is_ok() {}
    let outcome = space.map(LINEAR, Frame::Guest(GUEST), access(true, false));
    assert_eq!(outcome, Err(MapError::OutOfEpc));
    assert!(machine.can_change_role(GUEST));
}

#[test]
fn long_work_gets_further_between_ticks_and_returns_everything() {
    let machine = Machine::new();
    let (mut space, mut cpu) = (machine.space(), machine.cpu(0));
    let addresses = [0, 1 << 21, 1 << 30, 1 << 39, (1 << 47) - PAGE];
    for linear in addresses {
        (space.map(linear, Frame::Guest(GUEST), access(true, false))).unwrap();
    }
    cpu.patience = 0;
    let outcomes = [(); 3].map(|()| space.unmap(&mut cpu, PAGE..(1 << 47) - PAGE));
    assert_eq!(outcomes, [Err(Unfinished), Err(Unfinished), Ok(())]);
    let left = addresses.map(|linear| space.translate(linear).is_some());
    assert_eq!(left, [true, false, false, false, true]);

    let mut rounds = 1;
    while let Err(rest) = space.destroy(&mut cpu) {
        (space, rounds) = (rest, rounds + 1);
    }
    assert!(rounds > 1);
    assert_eq!(machine.shared.epc.free_pages(), EPC_PAGES);
    assert!(machine.can_change_role(GUEST));
}

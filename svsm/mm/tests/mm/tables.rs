use svsm_api::address::{Gpa, UserRange};
use svsm_api::services::Unfinished;
use svsm_api::user::{Frame, MapError};

use crate::machine::*;

#[test]
fn new_space_gives_ring_3_nothing() {
    let machine = Machine::new();
    let root = machine.space().root().0;
    let entries = Vec::from_iter((0..512).map(|index| machine.entry(root, index)));
    assert_eq!(entries, [&[0; 511][..], &[MONITOR_ENTRY]].concat());
}

#[test]
fn processor_sees_the_access_that_was_given() {
    let machine = Machine::new();
    let (space, page) = (machine.space(), machine.pool.allocate().unwrap());
    for (index, given, bits) in [
        (0, access(false, false), NO_EXECUTE),
        (1, access(true, false), WRITABLE | NO_EXECUTE),
        (2, access(false, true), 0),
        (3, access(true, true), WRITABLE),
    ] {
        let linear = LINEAR + index * PAGE;
        space.map(at(linear), Frame::Pool(&page), given).unwrap();
        let entry = machine.walk(space.root().0, linear).unwrap();
        let expected = machine.pool.address(&page).0 | bits;
        assert_eq!(entry & (ADDRESS | WRITABLE | NO_EXECUTE), expected);
        assert_eq!(
            space.translate(at(linear)),
            Some((Frame::Pool(page.number()), given))
        );
    }
}

#[test]
fn guest_memory_is_never_executable() {
    let machine = Machine::new();
    let space = machine.space();
    (space.map(at(LINEAR), Frame::Guest(Gpa(GUEST)), access(true, true))).unwrap();
    assert_ne!(
        machine.walk(space.root().0, LINEAR).unwrap() & NO_EXECUTE,
        0
    );
}

#[test]
fn only_ordinary_memory_maps_as_the_guests() {
    let machine = Machine::new();
    let space = machine.space();
    for frame in [0, VMSA, POOL, space.root().0, GUEST | C_BIT, !0 << 12] {
        let outcome = space.map(at(LINEAR), Frame::Guest(Gpa(frame)), access(false, false));
        assert_eq!(outcome, Err(MapError::NotGuestMemory));
    }
    assert_eq!(machine.walk(space.root().0, LINEAR), None);
}

#[test]
fn mapping_can_widen_but_neither_narrow_nor_move() {
    let machine = Machine::new();
    let space = machine.space();
    let map = |frame, write| space.map(at(LINEAR), Frame::Guest(Gpa(frame)), access(write, false));
    assert_eq!(
        [false, false, true].map(|write| map(GUEST, write)),
        [Ok(()); 3]
    );
    assert_eq!(map(GUEST, false), Err(MapError::Occupied));
    assert_eq!(map(GUEST + PAGE, true), Err(MapError::Occupied));
    assert!(!machine.can_change_role(GUEST) && machine.can_change_role(GUEST + PAGE));

    space.unmap(&mut machine.cpu(0), UserRange::ALL).unwrap();
    assert!(machine.can_change_role(GUEST));
}

#[test]
fn full_pool_leaves_the_frame_unpinned() {
    let machine = Machine::new();
    let space = machine.space();
    while machine.pool.allocate().is_ok() {}
    let outcome = space.map(at(LINEAR), Frame::Guest(Gpa(GUEST)), access(true, false));
    assert_eq!(outcome, Err(MapError::OutOfPages));
    assert!(machine.can_change_role(GUEST));
}

#[test]
fn long_work_gets_further_between_ticks_and_returns_everything() {
    let machine = Machine::new();
    let (mut space, mut cpu) = (machine.space(), machine.cpu(0));
    let addresses = [0, 1 << 21, 1 << 30, 1 << 39, (1 << 47) - PAGE];
    for linear in addresses {
        (space.map(at(linear), Frame::Guest(Gpa(GUEST)), access(true, false))).unwrap();
    }
    cpu.patience = 0;
    let outcomes =
        [(); 3].map(|()| space.unmap(&mut cpu, UserRange::new(PAGE..(1 << 47) - PAGE).unwrap()));
    assert_eq!(outcomes, [Err(Unfinished), Err(Unfinished), Ok(())]);
    let left = addresses.map(|linear| space.translate(at(linear)).is_some());
    assert_eq!(left, [true, false, false, false, true]);

    let mut rounds = 1;
    while let Err(rest) = space.destroy(&mut cpu) {
        (space, rounds) = (rest, rounds + 1);
    }
    assert!(rounds > 1);
    assert_eq!(machine.pool.free_pages(), POOL_PAGES);
    assert!(machine.can_change_role(GUEST));
}

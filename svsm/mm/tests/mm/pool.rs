use std::collections::BTreeSet;

use svsm_api::address::Gpa;
use svsm_api::pool::OutOfPages;
use svsm_api::user::Frame;

use crate::machine::*;

#[test]
fn each_page_is_given_out_once_and_as_zeros() {
    let pool = &Machine::new().pool;
    for _ in 0..2 {
        let pages = Vec::from_iter((0..POOL_PAGES).map(|_| pool.allocate().unwrap()));
        let numbers = BTreeSet::from_iter(pages.iter().map(|page| page.number().0));
        assert_eq!(numbers, BTreeSet::from_iter(0..POOL_PAGES));
        assert_eq!(pool.allocate().unwrap_err(), OutOfPages);
        assert_eq!(pool.free_pages(), 0);
        for page in pages {
            let mut content = [1; 4096];
            pool.read(&page, 0, &mut content);
            assert_eq!(content, [0; 4096]);
            pool.write(&page, 0, &[0x5e; 4096]);
            pool.free(page);
        }
    }
}

#[test]
fn freed_page_is_wiped_at_once() {
    let machine = Machine::new();
    let page = machine.pool.allocate().unwrap();
    let Gpa(address) = machine.pool.address(&page);
    let is_marked = |index| machine.entry(address, index) == 0x5e5e_5e5e_5e5e_5e5e;
    machine.pool.write(&page, 0, &[0x5e; 4096]);
    assert!((0..512).all(is_marked));
    machine.pool.free(page);
    assert!(!(0..512).any(is_marked));
}

#[test]
fn copies_of_any_length_move_exactly_their_bytes() {
    let pool = &Machine::new().pool;
    let bytes: [u8; 20] = std::array::from_fn(|index| index as u8 + 1);
    for length in 0..=bytes.len() {
        let (page, mut back) = (pool.allocate().unwrap(), [0xff; 24]);
        pool.write(&page, 3, &bytes[..length]);
        pool.read(&page, 2, &mut back[..length + 2]);
        assert_eq!(
            back[..length + 3],
            [&[0], &bytes[..length], &[0, 0xff]].concat()
        );
    }
}

#[test]
#[should_panic(expected = "length <= PAGE_SIZE")]
fn copy_cannot_leave_its_page() {
    let pool = &Machine::new().pool;
    pool.write(&pool.allocate().unwrap(), 4095, &[0; 2]);
}

#[test]
#[should_panic(expected = "freed while it is mapped")]
fn mapped_page_cannot_be_freed_and_become_a_table() {
    let machine = Machine::new();
    let (space, page) = (machine.space(), machine.pool.allocate().unwrap());
    (space.map(at(LINEAR), Frame::Pool(&page), access(true, false))).unwrap();
    machine.pool.free(page);
}

#[test]
#[should_panic(expected = "another pool's")]
fn page_of_one_pool_does_not_reach_a_table_of_another() {
    let (one, other) = (Machine::new(), Machine::new());
    let (page, _space) = (one.pool.allocate().unwrap(), other.space());
    other.pool.write(&page, 0, &[1]);
}

#[test]
fn page_can_be_freed_once_its_last_mapping_is_gone() {
    let machine = Machine::new();
    let (spaces, page) = (
        [(); 2].map(|()| machine.space()),
        machine.pool.allocate().unwrap(),
    );
    for space in &spaces {
        (space.map(at(LINEAR), Frame::Pool(&page), access(true, false))).unwrap();
    }
    let ([first, second], cpu) = (spaces, &mut machine.cpu(0));
    cpu.patience = u64::MAX;
    first.unmap(cpu, at(LINEAR).into()).unwrap();
    assert!(second.destroy(cpu).is_ok());
    let free = machine.pool.free_pages();
    machine.pool.free(page);
    assert_eq!(machine.pool.free_pages(), free + 1);
}

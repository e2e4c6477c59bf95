use std::collections::BTreeSet;

use sgx_protocol::platform::{EpcPage, OutOfEpc};
use svsm_shadow::Epc;

use crate::machine::*;

fn content(epc: &Epc, page: EpcPage) -> [u8; 4096] {
    let mut bytes = [0; 4096];
    epc.read(page, 0, &mut bytes);
    bytes
}

#[test]
fn each_page_is_given_out_once_and_as_zeros() {
    let epc = &Machine::new().shared.epc;
    for _ in 0..2 {
        let pages = BTreeSet::from_iter((0..EPC_PAGES).map(|_| epc.allocate().unwrap().0));
        assert_eq!(pages, BTreeSet::from_iter(0..EPC_PAGES));
        assert_eq!((epc.allocate(), epc.free_pages()), (Err(OutOfEpc), 0));
        for page in pages.into_iter().map(EpcPage) {
            assert_eq!(content(epc, page), [0; 4096]);
            epc.write(page, 0, &[0x5e; 4096]);
            epc.release(page);
        }
    }
}

#[test]
fn freed_page_is_wiped_at_once() {
    let epc = &Machine::new().shared.epc;
    let page = epc.allocate().unwrap();
    epc.write(page, 0, &[0x5e; 4096]);
    epc.release(page);
    assert!(!content(epc, page).contains(&0x5e));
}

#[test]
#[should_panic(expected = "offset + length")]
fn copy_cannot_leave_its_page() {
    let epc = &Machine::new().shared.epc;
    epc.write(epc.allocate().unwrap(), 4095, &[0; 2]);
}

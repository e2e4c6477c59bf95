//! EPA, EBLOCK, EWB and ELDU.

use openssl::symm::{Cipher, decrypt_aead};
use sgx_protocol::platform::Platform;
use zerocopy::IntoBytes;

use crate::prelude::*;

type Content = [u8; 4096];

#[test]
fn page_comes_back_with_its_content_and_rights() {
    let mut app = App::new();
    let free = app.driver.query().free_epc_pages;
    let entry = app.evict(CONSTANTS);
    assert_eq!((entry.pcmd.linear, entry.pcmd.flags), (CONSTANTS, REG | R));
    // The version array has taken its place.
    assert_eq!(app.driver.query().free_epc_pages, free);

    app.eldu(entry).ok();
    assert_eq!(app.read::<Content>(CONSTANTS, 0), [0xc0; 4096]);
    assert_eq!(app.access(CONSTANTS), R);
    let status = app.driver.query();
    assert_eq!((status.pages_evicted, status.pages_loaded), (1, 1));
}

#[test]
fn evicted_page_is_aes_gcm_under_a_random_key() {
    let mut app = App::new();
    let entry = app.evict(CONSTANTS);
    let version: u64 = app.driver.read_epc(entry.version_page, 511 * 8);
    let nonce = [&version.to_le_bytes()[..], &[0; 4]].concat();
    let header = [app.enclave, CONSTANTS, REG | R];
    let content: Content = app.driver.read_guest(entry.content);
    // The fake's random bytes count up, so the key is one of 256.
    let opened = Vec::from_iter((0..=255u8).filter_map(|first| {
        let key: [u8; 32] = std::array::from_fn(|index| first.wrapping_add(index as u8));
        let (header, tag) = (header.as_bytes(), entry.pcmd.mac.as_bytes());
        decrypt_aead(
            Cipher::aes_256_gcm(),
            &key,
            Some(&nonce),
            header,
            &content,
            tag,
        )
        .ok()
    }));
    assert_eq!(opened, [[0xc0; 4096]]);
}

#[test]
fn same_content_never_looks_the_same() {
    let mut app = App::new();
    let [first, second]: [Content; 2] = [(); 2].map(|()| {
        let entry = app.evict(DATA);
        app.eldu(entry).ok();
        app.driver.read_guest(entry.content)
    });
    assert_ne!(first[..16], second[..16]);
}

#[test]
fn suspended_thread_outlives_the_eviction_of_its_tcs_and_frame() {
    let mut app = App::new();
    let suspended = app.run(|context, _| {
        context.gpr[15] = 0x5ec7e7;
        Event::Tick
    });
    for entry in [TCS0, SSA0].map(|linear| app.evict(linear)) {
        app.eldu(entry).ok();
    }
    app.remap(SSA0, R | W);
    app.then(|context, cpu| {
        assert_eq!(context.gpr[15], 0x5ec7e7);
        eexit(context, cpu)
    });
    app.enter(Enter {
        tcs_page: app.pages[&TCS0],
        ..suspended
    });
}

fn unaccepted(prepare: fn(&mut App), linear: u64, flags: u64) {
    let mut app = App::new();
    prepare(&mut app);
    let entry = app.evict(linear);
    assert_eq!(entry.pcmd.flags, flags);
    app.eldu(entry).ok();
    assert_eq!(app.leaf(EACCEPT, linear, flags), Ok(0));
}

cases!(unaccepted {
    page_stays_pending: |app| _ = app.augment(HOLE), HOLE, REG | R | W | PENDING;
    page_stays_modified: |app| app.retype(DATA, TRIM), DATA, TRIM | MODIFIED;
    page_stays_restricted: |app| app.restrict(DATA, R), DATA, REG | R | PR;
});

#[test]
fn eviction_before_einit_leaves_the_measurement_alone() {
    let image = Image::new();
    let mut app = image.load(Driver::new());
    app.evict(CODE);
    app.driver.einit(app.enclave, image.sign().as_ref()).ok();
}

#[test]
fn epa_finds_the_epc_full() {
    let mut app = App::new();
    app.fill_epc();
    assert_eq!(app.driver.epa(app.enclave).status(), Status::OUT_OF_EPC);
}

#[test]
fn version_array_cannot_be_mapped_even_at_address_zero() {
    let mut driver = Driver::new();
    let secs = Page::secs().with(secs::BASEADDR, 0u64);
    let enclave = driver.ecreate(&secs).ok().enclave;
    let (page, space) = (driver.epa(enclave).ok().page, driver.create_space(enclave));
    (driver.map(space, &[epc_entry(0, page, R)])).assert_invalid(Detail::PAGE_TYPE);
}

#[test]
fn version_array_keeps_the_secs_but_evicted_pages_do_not() {
    let mut driver = Driver::new();
    let created = driver.ecreate(&Page::secs()).ok();
    let page = driver.add_page(created.enclave, DATA, REG | R, &Page::filled(0));
    let mut app = App {
        driver,
        enclave: created.enclave,
        secs_page: created.secs_page,
        pages: [(DATA, page)].into(),
        space: 0,
    };
    let array = app.evict(DATA).version_page;
    (app.driver.eremove(app.enclave, &[app.secs_page]))
        .assert_sgx_error(SgxError(13), Detail::HAS_PAGES);
    app.driver
        .eremove(app.enclave, &[array, app.secs_page])
        .ok();
    assert_eq!(app.driver.query().free_epc_pages, EPC_PAGES);
}

fn bad_eblock(page: fn(&mut App) -> u32, code: u32, detail: Detail) {
    let mut app = App::new();
    let page = page(&mut app);
    (app.driver.page_list(Call::EBLOCK, app.enclave, &[page]))
        .assert_sgx_error(SgxError(code), detail);
}

cases!(bad_eblock {
    eblock_page_is_free: |_| EPC_PAGES - 1, 6, Detail::PAGE_OWNER;
    eblock_page_is_beyond_the_epc: |_| EPC_PAGES, 6, Detail::PAGE_OWNER;
    eblock_page_is_foreign: |app| app.foreign_page(), 6, Detail::PAGE_OWNER;
    eblock_page_is_the_secs: |app| app.secs_page, 18, Detail::PAGE_TYPE;
    eblock_page_is_a_version_array: |app| app.driver.epa(app.enclave).page, 5, Detail::PAGE_TYPE;
    eblock_page_is_blocked: |app| { app.eblock(DATA).ok(); app.pages[&DATA] }, 3, Detail::PAGE_BLOCKED;
});

#[test]
fn blocked_page_cannot_be_mapped_again() {
    let mut app = App::new();
    app.eblock(DATA).ok();
    app.etrack(DATA).ok();
    assert_eq!(app.access(DATA), 0);
}

#[test]
fn ewb_page_is_not_blocked() {
    let mut app = App::new();
    let mut entry = app.paging_entry(DATA);
    app.restrict(DATA, R);
    (app.ewb(&mut entry)).assert_sgx_error(SgxError(10), Detail::PAGE_NOT_BLOCKED);
}

#[test]
fn ewb_page_is_not_tracked() {
    let mut app = App::new();
    let mut entry = app.paging_entry(DATA);
    app.eblock(DATA).ok();
    (app.ewb(&mut entry)).assert_sgx_error(SgxError(11), Detail::PAGE_UNTRACKED);
}

fn in_use(linear: u64) {
    App::new().while_inside(move |other| {
        let mut entry = other.paging_entry(linear);
        other.eblock(linear).ok();
        assert_eq!(other.etrack(linear).status(), Status::UNFINISHED);
        (other.ewb(&mut entry)).assert_sgx_error(SgxError(11), Detail::PAGE_UNTRACKED);
    });
}

cases!(in_use {
    ewb_of_an_entered_tcs: TCS0;
    ewb_of_the_current_ssa_frame: SSA0;
});

type Spoil = fn(&mut PagingEntry, &mut App);
type Answer = (Status, Detail);

const fn invalid(detail: Detail) -> Answer {
    (Status::INVALID, detail)
}

const NOT_GUEST_MEMORY: Answer = (Status::NOT_GUEST_MEMORY, Detail::NONE);
const BAD_SLOT: Answer = invalid(Detail::VERSION_SLOT);

fn foreign_array(entry: &mut PagingEntry, app: &mut App) {
    let other = app.driver.ecreate(&Page::secs()).ok().enclave;
    entry.version_page = app.driver.epa(other).ok().page;
}

/// The call is refused, and nothing is lost: the right entry still works.
fn bad_ewb(spoil: Spoil, expected: Answer) {
    let mut app = App::new();
    let mut right = app.paging_entry(CONSTANTS);
    app.eblock(CONSTANTS).ok();
    app.etrack(CONSTANTS).ok();
    let mut wrong = right;
    spoil(&mut wrong, &mut app);
    let head = app.ewb(&mut wrong).head;
    assert_eq!((head.status, head.detail), expected);
    app.ewb(&mut right).ok();
    app.eldu(right).ok();
    assert_eq!(app.read::<Content>(CONSTANTS, 0), [0xc0; 4096]);
}

cases!(bad_ewb {
    ewb_reserved_is_not_zero: |it, _| it.reserved[2] = 1, invalid(Detail::REQUEST_RESERVED);
    ewb_content_is_misaligned: |it, _| it.content += 8, invalid(Detail::ALIGNMENT);
    ewb_content_is_in_the_epc: |it, _| it.content = EPC_BASE, NOT_GUEST_MEMORY;
    ewb_page_is_free: |it, _| it.page = EPC_PAGES - 1, invalid(Detail::PAGE_OWNER);
    ewb_page_is_beyond_the_epc: |it, _| it.page = EPC_PAGES, invalid(Detail::PAGE_OWNER);
    ewb_page_is_foreign: |it, app| it.page = app.foreign_page(), invalid(Detail::PAGE_OWNER);
    ewb_page_is_the_secs: |it, app| it.page = app.secs_page, invalid(Detail::PAGE_TYPE);
    ewb_page_is_its_version_array: |it, _| it.page = it.version_page, invalid(Detail::PAGE_TYPE);
    ewb_slot_is_beyond_the_array: |it, _| it.version_slot = 512, BAD_SLOT;
    ewb_array_is_free: |it, _| it.version_page = EPC_PAGES - 1, BAD_SLOT;
    ewb_array_is_a_regular_page: |it, app| it.version_page = app.pages[&DATA], BAD_SLOT;
    ewb_array_is_foreign: foreign_array, BAD_SLOT;
    ewb_slot_is_occupied:
        |it, app| it.version_page = app.evict(DATA).version_page,
        (Status::SGX_ERROR, Detail::VERSION_OCCUPIED);
});

#[test]
fn list_that_cannot_take_the_answer_changes_nothing() {
    let mut app = App::new();
    let mut resident = app.paging_entry(DATA);
    app.eblock(DATA).ok();
    app.etrack(DATA).ok();
    let evicted = app.evict(CONSTANTS);
    let free = app.driver.query().free_epc_pages;
    for (call, entry) in [(Call::EWB, resident), (Call::ELDU, evicted)] {
        let list = app.driver.guest(&entry);
        app.driver.fake().state().calling_areas.insert(list);
        let request = Paging {
            enclave: app.enclave,
            list,
            count: 1,
            ..Paging::default()
        };
        let answer = app.driver.call_as(call, request);
        assert_eq!(answer.status(), Status::NOT_GUEST_MEMORY);
        assert_eq!(app.driver.query().free_epc_pages, free);
    }
    app.ewb(&mut resident).ok();
    app.eldu(evicted).ok();
}

const REFUSED: Answer = (Status::SGX_ERROR, Detail::PAGE_MAC);

fn bad_eldu(spoil: Spoil, expected: Answer) {
    let mut app = App::new();
    let right = app.evict(CONSTANTS);
    let mut wrong = right;
    spoil(&mut wrong, &mut app);
    let free = app.driver.query().free_epc_pages;
    let head = app.eldu(wrong).head;
    assert_eq!((head.status, head.detail), expected);
    assert_eq!(head.sgx_error == SgxError(9), expected == REFUSED);
    assert_eq!(app.driver.query().free_epc_pages, free);
    app.eldu(right).ok();
}

fn flip_last_bit(entry: &mut PagingEntry, app: &mut App) {
    let mut content: Content = app.driver.read_guest(entry.content);
    content[4095] ^= 0x80;
    entry.content = app.driver.guest(&content);
}

fn swap_with_another(entry: &mut PagingEntry, app: &mut App) {
    let other = app.evict(GUARD);
    (entry.content, entry.pcmd.mac) = (other.content, other.pcmd.mac);
}

fn move_another_here(entry: &mut PagingEntry, app: &mut App) {
    *entry = app.evict(MORE_CODE);
    entry.pcmd.linear = CONSTANTS;
}

fn take_a_twins(entry: &mut PagingEntry, app: &mut App) {
    let theirs = Image::new()
        .load(app.driver.another_vcpu())
        .evict(CONSTANTS);
    // Not even the right version helps.
    let version: u64 = app.driver.read_epc(theirs.version_page, 511 * 8);
    app.driver.write_epc(entry.version_page, 0, version);
    (entry.content, entry.pcmd, entry.version_slot) = (theirs.content, theirs.pcmd, 0);
}

cases!(bad_eldu {
    eldu_content_is_changed: flip_last_bit, REFUSED;
    eldu_mac_is_changed: |it, _| it.pcmd.mac[1] ^= 1 << 63, REFUSED;
    eldu_rights_are_changed: |it, _| it.pcmd.flags |= W, REFUSED;
    eldu_type_is_changed: |it, _| it.pcmd.flags = TCS, REFUSED;
    eldu_state_is_changed: |it, _| it.pcmd.flags |= PENDING, REFUSED;
    eldu_flag_is_reserved: |it, _| it.pcmd.flags |= 1 << 63, REFUSED;
    eldu_pages_are_swapped: swap_with_another, REFUSED;
    eldu_address_is_changed: move_another_here, REFUSED;
    eldu_page_is_of_a_twin_enclave: take_a_twins, REFUSED;
    eldu_slot_is_empty: |it, _| it.version_slot = 0, REFUSED;
    eldu_slot_is_another_pages: |it, app| it.version_page = app.evict(DATA).version_page, REFUSED;
    eldu_reserved_is_not_zero: |it, _| it.reserved[0] = 1, invalid(Detail::REQUEST_RESERVED);
    eldu_content_is_misaligned: |it, _| it.content += 8, invalid(Detail::ALIGNMENT);
    eldu_content_is_in_the_epc: |it, _| it.content = EPC_BASE, NOT_GUEST_MEMORY;
    eldu_slot_is_beyond_the_array: |it, _| it.version_slot = 512, BAD_SLOT;
    eldu_array_is_free: |it, _| it.version_page = EPC_PAGES - 1, BAD_SLOT;
    eldu_array_is_a_regular_page: |it, app| it.version_page = app.pages[&DATA], BAD_SLOT;
    eldu_array_is_foreign: foreign_array, BAD_SLOT;
});

#[test]
fn eldu_of_one_copy_twice() {
    let mut app = App::new();
    let entry = app.evict(DATA);
    app.eldu(entry).ok();
    (app.eldu(entry)).assert_sgx_error(SgxError(9), Detail::PAGE_MAC);
}

#[test]
fn eldu_of_an_older_copy() {
    let mut app = App::new();
    let old = app.evict(DATA);
    app.eldu(old).ok();
    let new = app.evict(DATA);
    for version_page in [old.version_page, new.version_page] {
        let replayed = PagingEntry {
            version_page,
            ..old
        };
        (app.eldu(replayed)).assert_sgx_error(SgxError(9), Detail::PAGE_MAC);
    }
    app.eldu(new).ok();
}

#[test]
fn eldu_after_its_version_array_was_replaced() {
    let mut app = App::new();
    let mut entry = app.evict(DATA);
    app.driver.eremove(app.enclave, &[entry.version_page]).ok();
    entry.version_page = app.driver.epa(app.enclave).ok().page;
    (app.eldu(entry)).assert_sgx_error(SgxError(9), Detail::PAGE_MAC);
}

#[test]
fn eldu_into_a_full_epc_can_be_repeated() {
    let mut app = App::new();
    let entry = app.evict(DATA);
    app.fill_epc();
    assert_eq!(app.eldu(entry).status(), Status::OUT_OF_EPC);
    app.driver.fake().free_epc(EpcPage(EPC_PAGES - 1));
    app.eldu(entry).ok();
}

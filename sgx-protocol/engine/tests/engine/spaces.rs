//! Address spaces, and what may be mapped into them.

use crate::prelude::*;

const OUTSIDE: u64 = 0x5000_0000;

/// An enclave with a space that maps nothing.
fn unmapped() -> App {
    let mut app = Image::new().load(Driver::new());
    app.space = app.driver.create_space(app.enclave);
    app
}

fn access(rights: u64) -> Access {
    Access {
        write: rights & W != 0,
        execute: rights & X != 0,
    }
}

fn granted(linear: u64, asked: u64, expected: Option<u64>) {
    let mut app = unmapped();
    let page = app.pages[&linear];
    assert_eq!(
        app.driver
            .map(app.space, &[epc_entry(linear, page, asked)])
            .ok()
            .done,
        1
    );
    let expected = expected.map(|rights| (Frame::Epc(EpcPage(page)), access(rights)));
    assert_eq!(app.driver.fake().mappings(linear), Vec::from_iter(expected));
}

cases!(granted {
    code_is_not_writable: CODE, R | W | X, Some(R | X);
    data_is_not_executable: DATA, R | W | X, Some(R | W);
    driver_denies_writing: DATA, R, Some(R);
    driver_denies_executing: CODE, R | W, Some(R);
    tcs_is_never_mapped: TCS0, R | W | X, None;
    page_without_rights_is_never_mapped: GUARD, R | W | X, None;
});

fn refused(entry: fn(&mut App) -> MapEntry, detail: Detail) {
    let mut app = unmapped();
    let entry = entry(&mut app);
    app.driver.map(app.space, &[entry]).assert_invalid(detail);
    assert_eq!(app.driver.fake().mappings(entry.linear), []);
}

fn data(app: &App) -> MapEntry {
    epc_entry(DATA, app.pages[&DATA], R)
}

cases!(refused {
    reserved_is_not_zero:
        |app| MapEntry { reserved: [0, 1], ..data(app) }, Detail::REQUEST_RESERVED;
    kind_is_unknown: |app| MapEntry { kind: FrameKind(0), ..data(app) }, Detail::MAP_KIND;
    address_is_misaligned: |app| MapEntry { linear: DATA + 1, ..data(app) }, Detail::ALIGNMENT;
    access_lacks_reading: |app| MapEntry { access: 2, ..data(app) }, Detail::MAP_ACCESS;
    access_is_unknown: |app| MapEntry { access: 9, ..data(app) }, Detail::MAP_ACCESS;
    page_at_another_address: |app| MapEntry { linear: HOLE, ..data(app) }, Detail::PAGE_ADDRESS;
    page_outside_the_enclave: |app| MapEntry { linear: OUTSIDE, ..data(app) }, Detail::PAGE_ADDRESS;
    page_number_has_high_bits:
        |app| MapEntry { frame: data(app).frame | 1 << 32, ..data(app) }, Detail::PAGE_OWNER;
    page_is_free: |_| epc_entry(DATA, EPC_PAGES - 1, R), Detail::PAGE_OWNER;
    page_is_the_secs: |app| epc_entry(0, app.secs_page, R), Detail::PAGE_TYPE;
    page_of_a_twin_enclave:
        |app| data(&Image::new().load(app.driver.another_vcpu())), Detail::PAGE_OWNER;
    guest_page_at_the_start: |_| guest_entry(BASE, PAGE, R), Detail::MAP_INSIDE_ENCLAVE;
    guest_page_at_the_end: |_| guest_entry(BASE + SIZE - PAGE, PAGE, R), Detail::MAP_INSIDE_ENCLAVE;
    guest_page_is_executable: |_| guest_entry(OUTSIDE, PAGE, R | X), Detail::MAP_ACCESS;
    guest_page_is_misaligned: |_| guest_entry(OUTSIDE, PAGE + 1, R), Detail::ALIGNMENT;
    guest_page_in_the_upper_half: |_| guest_entry(1 << 47, PAGE, R), Detail::MAP_RANGE;
});

#[test]
fn guest_pages_border_the_enclave() {
    let mut app = unmapped();
    let frame = app.driver.guest(&0u8);
    for (linear, rights) in [(BASE - PAGE, R), (BASE + SIZE, R | W)] {
        app.driver
            .map(app.space, &[guest_entry(linear, frame, rights)])
            .ok();
        assert_eq!(
            app.driver.fake().mappings(linear),
            [(Frame::Guest(frame), access(rights))]
        );
    }
}

#[test]
fn epc_named_as_a_guest_page() {
    let mut app = unmapped();
    let answer = app
        .driver
        .map(app.space, &[data(&app), guest_entry(OUTSIDE, EPC_BASE, R)]);
    assert_eq!(
        (answer.status(), answer.done),
        (Status::NOT_GUEST_MEMORY, 1)
    );
}

#[test]
fn narrowing_needs_an_unmap() {
    let mut app = App::new();
    assert_eq!(
        app.driver.map(app.space, &[data(&app)]).status(),
        Status::OCCUPIED
    );
    app.remap(DATA, R);
    assert_eq!(app.driver.fake().mappings(DATA)[0].1, access(R));
}

#[test]
fn unmap_checks_its_range() {
    let mut app = unmapped();
    for (start, end, detail) in [
        (1, PAGE, Detail::ALIGNMENT),
        (0, 1, Detail::ALIGNMENT),
        (PAGE, 0, Detail::MAP_RANGE),
        (0, (1 << 47) + PAGE, Detail::MAP_RANGE),
    ] {
        app.driver
            .unmap(app.space, start, end)
            .assert_invalid(detail);
    }
}

#[test]
fn unmap_is_repeated_and_touches_one_space() {
    let mut app = App::new();
    app.attach();
    app.driver.cpu.tick_elapsed = true;
    let answer = app.driver.unmap(app.space, DATA, CONSTANTS);
    assert_eq!(answer.status(), Status::UNFINISHED);
    app.driver.cpu.tick_elapsed = false;
    app.driver.call(answer).ok();
    let spaces_that_map =
        [MORE_CODE, DATA, CONSTANTS].map(|at| app.driver.fake().mappings(at).len());
    assert_eq!(spaces_that_map, [2, 1, 2]);
}

#[test]
fn half_destroyed_space_can_only_be_destroyed() {
    let mut app = App::new();
    app.driver.cpu.tick_elapsed = true;
    assert_eq!(
        app.driver.destroy_space(app.space).status(),
        Status::UNFINISHED
    );
    app.driver.cpu.tick_elapsed = false;
    assert_eq!(
        app.driver.call(app.eenter(TCS0)).status(),
        Status::BAD_HANDLE
    );
    assert_eq!(
        app.driver.map(app.space, &[data(&app)]).status(),
        Status::BAD_HANDLE
    );
    let answer = app.driver.eremove(app.enclave, &[app.pages[&DATA]]);
    answer.assert_sgx_error(SgxError::ENCLAVE_ACT, Detail::HAS_SPACES);
    app.destroy();
    assert_eq!(app.driver.query().free_epc_pages, EPC_PAGES);
}

#[test]
fn table_is_full() {
    let mut driver = Driver::on(Fake::new(16, 0));
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let request = CreateSpace {
        enclave,
        ..CreateSpace::default()
    };
    let statuses = [(); 5].map(|()| driver.call(request).status());
    assert_eq!(statuses[3..], [Status::OK, Status::OUT_OF_HANDLES]);
}

#[test]
fn epc_is_full() {
    let mut driver = Driver::on(Fake::new(16, 0));
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let added = driver.finish(driver.eadd_request(enclave, BASE, REG, &vec![Page::filled(0); 15]));
    let answer = driver.call(CreateSpace {
        enclave,
        ..CreateSpace::default()
    });
    assert_eq!(
        (answer.status(), driver.query().spaces),
        (Status::OUT_OF_EPC, 0)
    );
    driver.eremove(enclave, &driver.added(&added)).ok();
}

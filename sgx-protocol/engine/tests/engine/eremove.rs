use crate::prelude::*;

#[test]
fn teardown_returns_every_page() {
    let mut app = App::new();
    app.run(tick);
    app.destroy();
    let status = app.driver.query();
    assert_eq!(
        (status.free_epc_pages, status.enclaves, status.spaces),
        (EPC_PAGES, 0, 0)
    );
}

#[test]
fn secs_has_children() {
    let mut app = Image::new().load(Driver::new());
    let answer = app
        .driver
        .eremove(app.enclave, &[app.pages[&DATA], app.secs_page]);
    answer.assert_sgx_error(SgxError(13), Detail::HAS_PAGES);
    assert_eq!(answer.done, 1);
}

#[test]
fn enclave_has_an_address_space() {
    let mut app = App::new();
    let answer = app.driver.eremove(app.enclave, &[app.pages[&DATA]]);
    answer.assert_sgx_error(SgxError(14), Detail::HAS_SPACES);
}

#[test]
fn empty_enclave_has_an_address_space() {
    let mut driver = Driver::new();
    let Ecreate {
        enclave, secs_page, ..
    } = driver.ecreate(&Page::secs()).ok();
    driver.create_space(enclave);
    driver
        .eremove(enclave, &[secs_page])
        .assert_sgx_error(SgxError(14), Detail::HAS_SPACES);
}

#[test]
fn page_is_removed_twice() {
    let mut app = Image::new().load(Driver::new());
    let answer = app.driver.eremove(app.enclave, &[app.pages[&DATA]; 2]);
    answer.assert_invalid(Detail::PAGE_OWNER);
    assert_eq!(answer.done, 1);
}

#[test]
fn page_is_not_the_enclaves() {
    let mut app = App::new();
    let other = app.driver.ecreate(&Page::secs()).ok();
    // The page before that SECS is the page table.
    for page in [
        app.pages[&DATA],
        app.secs_page,
        other.secs_page - 1,
        EPC_PAGES,
        NO_PAGE,
    ] {
        app.driver
            .eremove(other.enclave, &[page])
            .assert_invalid(Detail::PAGE_OWNER);
    }
}

#[test]
fn list_goes_on_after_the_secs() {
    let mut driver = Driver::new();
    let Ecreate {
        enclave, secs_page, ..
    } = driver.ecreate(&Page::secs()).ok();
    let answer = driver.eremove(enclave, &[secs_page; 2]);
    assert_eq!((answer.status(), answer.done), (Status::BAD_HANDLE, 1));
}

#[test]
fn batch_survives_ticks() {
    let mut app = Image::new().load(Driver::new());
    let pages: Vec<u32> = app.pages.values().copied().chain([app.secs_page]).collect();
    app.driver.cpu.tick_elapsed = true;
    let answer = app.driver.eremove(app.enclave, &pages);
    assert_eq!((answer.status(), answer.done), (Status::UNFINISHED, 1));
    app.driver.finish(answer);
    assert_eq!(app.driver.query().free_epc_pages, EPC_PAGES);
}

#[test]
fn stale_handles_do_not_reach_the_successor() {
    let mut old = App::new();
    old.run(eexit);
    old.destroy();
    let image = Image::new();
    let mut new = image.launch_with(old.driver.another_vcpu(), &image.sign());
    assert_eq!(new.pages, old.pages);

    for (enclave, space) in [(old.enclave, old.space), (0, 0), (1, 1), (!0, !0)] {
        let enter = Enter {
            space,
            ..old.eenter(TCS0)
        };
        let driver = &mut old.driver;
        let statuses = [
            driver
                .call(driver.eadd_request(enclave, HOLE, REG, &[Page::filled(0)]))
                .status(),
            driver
                .call(Eextend {
                    enclave,
                    ..Eextend::default()
                })
                .status(),
            driver.einit(enclave, &[]).status(),
            driver.eremove(enclave, &[new.pages[&DATA]]).status(),
            driver
                .call(CreateSpace {
                    enclave,
                    ..CreateSpace::default()
                })
                .status(),
            driver.destroy_space(space).status(),
            driver.map(space, &[]).status(),
            driver.unmap(space, 0, 1 << 47).status(),
            driver.call(enter).status(),
        ];
        assert_eq!(statuses, [Status::BAD_HANDLE; 9]);
    }
    new.run(eexit);
    assert_ne!(new.driver.cpu.last_enclave, old.driver.cpu.last_enclave);
}

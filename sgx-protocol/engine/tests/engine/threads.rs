//! Several vCPUs at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use crate::prelude::*;

#[test]
fn busy_tcs_cannot_be_entered_from_any_space() {
    let mut app = App::new();
    let (same, mut forked) = (app.another_vcpu(), app.another_vcpu());
    forked.attach();
    app.run(move |context, cpu| {
        for (mut other, leaf) in [(same, 2), (forked, 3)] {
            let mut request = other.eenter(TCS0);
            request.registers.rax = leaf;
            crate::eenter::assert_faults(&mut other, request, GP, Detail::TCS_BUSY);
        }
        eexit(context, cpu)
    });
    assert_eq!(app.run(eexit).outcome.exit, Exit::EEXIT);
}

#[test]
fn all_threads_are_inside_at_once_and_block_nothing() {
    let mut app = App::new();
    let (arrived, arrivals) = mpsc::channel();
    let threads = Vec::from_iter((0..THREADS).map(|index| {
        let (mut app, arrived) = (app.another_vcpu(), arrived.clone());
        let (release, released) = mpsc::channel::<()>();
        app.then(move |context, _| {
            context.gpr[15] = index;
            arrived.send(()).unwrap();
            drop(arrived);
            released.recv().unwrap();
            Event::Tick
        });
        (
            release,
            thread::spawn(move || app.enter(app.eenter(tcs_address(index)))),
        )
    }));
    drop(arrived);
    assert_eq!(arrivals.iter().count() as u64, THREADS);

    app.remap(DATA, R);
    let space = app.driver.create_space(app.enclave);
    app.driver.destroy_space(space).ok();
    for (index, (release, thread)) in (0..).zip(threads) {
        release.send(()).unwrap();
        assert_eq!(thread.join().unwrap().registers.rbx, tcs_address(index));
        assert_eq!(
            app.read::<u64>(tcs_address(index) + PAGE, ssa::GPR + 15 * 8),
            index
        );
    }
}

#[test]
fn more_callers_than_tcss() {
    const CALLS: u64 = 200;
    const CALLERS: u64 = 4;
    let mut app = App::new();
    let occupied = Arc::new(AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            let (mut app, occupied) = (app.another_vcpu(), &occupied);
            scope.spawn(move || {
                for _ in 0..CALLS {
                    let occupied = occupied.clone();
                    app.then(move |context, cpu| {
                        assert!(!occupied.swap(true, Ordering::SeqCst));
                        thread::yield_now();
                        occupied.store(false, Ordering::SeqCst);
                        eexit(context, cpu)
                    });
                    while app.driver.call(app.eenter(TCS0)).head.detail == Detail::TCS_BUSY {
                        thread::yield_now();
                    }
                }
            });
        }
    });
    assert_eq!(app.driver.query().eexits, CALLERS * CALLS);
}

#[test]
fn enclaves_come_and_go_on_all_vcpus() {
    let mut driver = Driver::new();
    let image = Image::new();
    let sigstruct = image.sign();
    thread::scope(|scope| {
        for _ in 0..4 {
            let (driver, image, sigstruct) = (driver.another_vcpu(), &image, &sigstruct);
            scope.spawn(move || {
                for _ in 0..3 {
                    let mut app = image.launch_with(driver.another_vcpu(), sigstruct);
                    assert_eq!(app.run(eexit).outcome.exit, Exit::EEXIT);
                    app.destroy();
                }
            });
        }
    });
    let status = driver.query();
    assert_eq!(
        (status.free_epc_pages, status.enclaves, status.spaces),
        (EPC_PAGES, 0, 0)
    );
}

#[test]
fn space_outlives_an_entry_and_ends_on_every_vcpu_that_entered_it() {
    let mut app = App::new();
    let mut other = app.another_vcpu();
    // The first entry on a vCPU shares the space's lock, and the second has a lease.
    for _ in 0..2 {
        let mut destroyer = app.another_vcpu();
        app.run(move |context, cpu| {
            let answer = destroyer.driver.destroy_space(destroyer.space);
            assert_eq!(answer.status(), Status::UNFINISHED);
            eexit(context, cpu)
        });
        assert_eq!(other.run(eexit).outcome.exit, Exit::EEXIT);
    }
    assert_eq!(app.driver.query().eexits, 4);

    let stale = app.eenter(TCS0);
    app.driver.destroy_space(app.space).ok();
    app.attach();
    for driver in [&mut app.driver, &mut other.driver] {
        assert_eq!(driver.call(stale).status(), Status::BAD_HANDLE);
    }
    assert_eq!(app.run(eexit).outcome.exit, Exit::EEXIT);
}

#[test]
fn teardown_races_with_entry() {
    let mut app = App::new();
    let (entered, entries) = mpsc::channel();
    thread::scope(|scope| {
        for index in 0..2 {
            let (mut app, entered) = (app.another_vcpu(), entered.clone());
            scope.spawn(move || {
                let mut request = app.eenter(tcs_address(index));
                while request.status() != Status::BAD_HANDLE {
                    app.driver.cpu.script.clear();
                    app.then(tick);
                    request = app.driver.call(request);
                    assert_ne!(request.outcome.exit, Exit::FAULT);
                    entered.send(()).unwrap();
                    thread::yield_now();
                }
            });
        }
        drop(entered);
        assert_eq!(entries.iter().take(100).count(), 100);
        app.destroy();
    });
    assert_eq!(app.driver.query().free_epc_pages, EPC_PAGES);
}

#[test]
fn waiting_for_an_enclave_ends_at_the_tick() {
    let mut driver = Driver::new();
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let mut other = driver.another_vcpu();
    let (answered, answers) = mpsc::channel();
    driver.cpu.meanwhile = Some(Box::new(move || {
        other.cpu.tick_elapsed = true;
        answered
            .send(other.call(CreateSpace {
                enclave,
                ..CreateSpace::default()
            }))
            .unwrap();
    }));
    driver.finish(driver.eadd_request(enclave, BASE, REG, &vec![Page::filled(0); 2]));
    let answer = answers.try_recv().unwrap();
    assert_eq!(answer.status(), Status::UNFINISHED);
    driver.call(answer).ok();
}

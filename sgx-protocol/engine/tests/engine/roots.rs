//! EGETKEY and the firmware: the cache of roots, throttling and failure.

use crate::keys::*;
use crate::prelude::*;

/// A request at a microcode version this much older than the platform's.
fn older(by: u8) -> KeyRequest {
    let mut request = KeyRequest::new(SEAL, MRSIGNER);
    request.cpusvn[7] -= by;
    request
}

#[test]
fn a_root_is_fetched_once_and_on_first_use() {
    let mut app = App::with_keys();
    assert_eq!(app.firmware_requests(), 0);
    for by in (0..=8).chain(0..=8) {
        app.egetkey(older(by)).unwrap();
    }
    assert_eq!(app.firmware_requests(), 9);
}

#[test]
fn the_cache_drops_older_roots_but_never_the_current_one() {
    let mut app = App::with_keys();
    let keys: Vec<_> = (0..=9).map(|by| app.egetkey(older(by)).unwrap()).collect();
    assert_eq!(app.egetkey(older(0)), Ok(keys[0]));
    assert_eq!(app.firmware_requests(), 10);
    assert_eq!(app.egetkey(older(1)), Ok(keys[1]));
    assert_eq!(app.firmware_requests(), 11);
}

#[test]
fn throttling_exits_and_the_leaf_runs_again() {
    let mut app = App::with_keys();
    app.fail_firmware(&[FirmwareError::Throttled; 3]);
    app.then_egetkey(older(0));
    let mut entry = app.eenter(TCS0);
    for _ in 0..3 {
        entry = app.enter(entry);
        assert_eq!(entry.outcome.exit, Exit::INTERRUPT);
        assert_eq!(app.read::<[u8; 16]>(DATA, OUTPUT), UNTOUCHED);
        app.then(|context, _| {
            assert_eq!(
                (context.rip, context.gpr[0], context.rflags),
                (ENCLU, 1, 0xad7)
            );
            event(6, 0, 0)
        });
    }
    let expected = App::with_keys().egetkey(older(0)).unwrap();
    assert_eq!(app.finish_egetkey(entry), Ok(expected));
}

#[test]
fn a_failed_request_gives_no_key_now_or_later() {
    let mut app = App::with_keys();
    for by in [0, 1] {
        app.fail_firmware(&[FirmwareError::Failed]);
        assert_eq!(app.egetkey(older(by)), Err(INVALID_CPUSVN));
        let expected = App::with_keys().egetkey(older(by)).unwrap();
        assert_eq!(app.egetkey(older(by)), Ok(expected));
    }
}

#[test]
fn a_cached_root_outlasts_the_firmware() {
    let mut app = App::with_keys();
    let key = app.egetkey(older(0)).unwrap();
    app.fail_firmware(&[FirmwareError::Failed]);
    assert_eq!(app.egetkey(older(0)), Ok(key));
}

//! Random sequences of leaves keep the invariants of `model`, and races keep pages apart.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::model::Model;
use crate::prelude::*;

#[test]
fn random_leaves_keep_the_invariants() {
    let mut seen = BTreeSet::new();
    for seed in 0..24u8 {
        let blocks = (0..100).map(|block| openssl::sha::sha256(&[seed, block]));
        println!("seed {seed}");
        seen.extend(Model::play(&Vec::from_iter(blocks.flatten())));
    }
    assert_eq!(seen.len(), 13, "only these steps ever succeeded: {seen:?}");
}

/// The fake panics if a freed page is read, written or still mapped.
#[test]
fn eviction_races_with_mapping_and_with_a_leaf() {
    let mut app = App::new();
    let (done, old) = (&AtomicBool::new(false), app.pages[&DATA]);
    let array = app.driver.epa(app.enclave).ok().page;
    thread::scope(|scope| {
        let mut thread = app.another_vcpu();
        scope.spawn(move || {
            while !done.load(SeqCst) {
                // Loading takes the lowest free page, which is the old one.
                (thread.driver).map(thread.space, &[epc_entry(DATA, old, R | W)]);
                _ = thread.leaf_with([0, DATA, DATA, DATA], DATA);
            }
        });
        let mut entry = PagingEntry {
            content: app.driver.guest(&0u8),
            page: old,
            version_page: array,
            ..PagingEntry::default()
        };
        let evictions = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..200 {
                app.eblock(DATA).ok();
                while app.etrack(DATA).status() == Status::UNFINISHED {
                    thread::yield_now();
                }
                app.ewb(&mut entry).ok();
                app.eldu(entry).ok();
                thread::yield_now();
            }
        }));
        done.store(true, SeqCst);
        evictions.unwrap();
    });
    assert_eq!(app.driver.query().pages_loaded, 200);
}

// A thread's pin on an EPCM entry, against EBLOCK and ETRACK, and against another thread.

use production::{Count, PinnedEntry};

use crate::{Protected, race};

const MODELS: &[fn()] = &[a_page_is_not_evicted_while_it_is_used, a_tcs_has_one_thread];

const USABLE: u64 = 0;
const BLOCKED: u64 = 1;

type Page = (PinnedEntry, Protected);

fn pin(entry: &PinnedEntry) -> Option<Count<'_>> {
    entry.pin(|word| word == USABLE)
}

fn a_page_is_not_evicted_while_it_is_used() {
    let thread = |(entry, content): &Page| pin(entry).map(|_pin| content.read());
    let driver = |(entry, content): &Page| {
        entry.store(BLOCKED);
        if !entry.is_pinned() {
            content.write();
        }
    };
    race(Page::default(), thread, driver);
}

fn a_tcs_has_one_thread() {
    let thread = |(entry, content): &Page| {
        let claim = pin(entry).and_then(Count::make_exclusive);
        claim.map(|_claim| content.write())
    };
    let (page, first, second) = race(Page::default(), thread, thread);
    assert!(first.or(second).is_some(), "broken: neither got the TCS");
    assert!(!page.0.is_pinned(), "broken: a pin is left");
}

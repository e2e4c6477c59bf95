//! The monitor's hand-ordered atomic protocols, in every interleaving and with every stale read that
//! the memory model allows.
//!
//! `build.rs` puts each model beside the production file, and beside copies with one ordering
//! weakened or one step removed. A model must hold for the first and fail for the others.

mod sync;

include!(concat!(env!("OUT_DIR"), "/subjects.rs"));

/// The part of the engine's `error.rs` that the leases use.
mod error {
    #[derive(Debug, PartialEq, Eq)]
    pub enum Error {
        Unfinished,
        BadHandle,
    }

    pub type Result<T = ()> = core::result::Result<T, Error>;
}

/// Memory that a protocol protects. Loom reports any two accesses that the protocol has not ordered.
#[derive(Default)]
struct Protected(loom::cell::UnsafeCell<()>);

// SAFETY: there is nothing in the cell.
unsafe impl Sync for Protected {}

impl Protected {
    fn read(&self) {
        self.0.with(|_| ());
    }

    fn write(&self) {
        self.0.with_mut(|_| ());
    }
}

/// Runs two threads on the state that `make` returns, and gives back the state and their results.
fn race<S: 'static, A: 'static, B>(
    state: S,
    first: impl FnOnce(&S) -> A + 'static,
    second: impl FnOnce(&S) -> B,
) -> (std::rc::Rc<S>, A, B) {
    let state = std::rc::Rc::new(state);
    let shared = state.clone();
    let first = loom::thread::spawn(move || first(&shared));
    let second = second(&state);
    let first = first.join().unwrap();
    (state, first, second)
}

fn holds(models: &[fn()]) {
    models.iter().for_each(|&model| loom::model(model));
}

/// The failure must be a race or a broken promise, and not loom's running out of room.
fn fails(models: &'static [fn()]) {
    let failure = std::panic::catch_unwind(|| holds(models)).expect_err("the model did not notice");
    let text = (failure.downcast_ref::<String>().map(String::as_str))
        .or(failure.downcast_ref::<&str>().copied())
        .unwrap();
    assert!(
        text.contains("Causality violation") || text.contains("broken:"),
        "{text}"
    );
}

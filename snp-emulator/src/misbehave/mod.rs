//! A hostile host, for tests of whatever runs at VMPL0. Every misbehaviour is off unless QEMU was
//! given it, or was given `on-request` and the guest has asked for it through the [`port`].
//!
//! The rest of the emulator calls a hook here wherever a real host has a choice. A misbehaviour
//! does only what such a host could: it never touches a validated page or a VMSA.

pub mod answers;
mod calls;
pub mod guest_timer;
pub mod interrupts;
pub mod port;
mod running;

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use snp_misbehaviour::{Kind, Misbehaviour};

use crate::host::arena::Arena;
use crate::host::{self, fw_cfg, log};
use crate::stop;

/// No operand has this value.
const OFF: u64 = u64::MAX;

struct State {
    operand: AtomicU64,
    /// How often the misbehaviour has had an effect since it was last turned on.
    acts: AtomicU32,
}

static STATES: [State; Kind::ALL.len()] = [const {
    State {
        operand: AtomicU64::new(OFF),
        acts: AtomicU32::new(0),
    }
}; _];

/// Whether any misbehaviour has ever been on. It keeps the hooks off an honest host's busy paths.
static HOSTILE: AtomicBool = AtomicBool::new(false);

/// Turns on the misbehaviours that QEMU was given.
pub fn configure(arena: &mut Arena) {
    const FILE: &str = "opt/snp-emulator/misbehave";
    let text = str::from_utf8(fw_cfg::file(arena, FILE).unwrap_or_default());
    for word in (text.unwrap_or_else(|_| stop!("{FILE} is not text"))).split_whitespace() {
        turn_on(word.parse().unwrap_or_else(|why| stop!("{FILE}: {why}")));
    }
}

/// Whether a 2 MiB page that becomes private gets 512 small RMP entries, as it does under KVM.
pub fn splits_large_page() -> bool {
    acts(Kind::SmallPages)
}

/// Whether the target of an AP Destroy runs on until it exits for another reason.
pub fn delays_destroy() -> bool {
    acts(Kind::LateDestroy)
}

/// Whether an interrupt wakes VMPL0 although the selected level is waiting for a new VMSA.
pub fn wakes_above_parked_level() -> bool {
    acts(Kind::ParkedWakeups)
}

fn state(kind: Kind) -> &'static State {
    &STATES[kind as usize]
}

fn turn_on(Misbehaviour { kind, operand }: Misbehaviour) {
    HOSTILE.store(true, SeqCst);
    state(kind).acts.store(0, SeqCst);
    state(kind).operand.store(operand, SeqCst);
}

fn turn_off(kind: Kind) {
    state(kind).operand.store(OFF, SeqCst);
}

/// The operand of a misbehaviour that is on.
fn operand(kind: Kind) -> Option<u64> {
    Some(state(kind).operand.load(SeqCst)).filter(|&operand| operand != OFF)
}

fn is_on(kind: Kind) -> bool {
    operand(kind).is_some()
}

/// Records that a misbehaviour has had an effect, and returns how many it had before.
fn record(kind: Kind) -> u32 {
    let earlier = state(kind).acts.fetch_add(1, SeqCst);
    if earlier == 0 {
        log::line(format_args!("misbehaved: {}", kind.name()));
    }
    earlier
}

/// Whether a misbehaviour is on. The caller must then give it its effect, which this records.
fn acts(kind: Kind) -> bool {
    operand(kind).map(|_| record(kind)).is_some()
}

/// Whether a misbehaviour is on and its turn has come, as it does at random one time in sixteen.
/// What such a misbehaviour does causes further exits, so acting on all would stop all progress.
fn is_due(kind: Kind) -> bool {
    is_on(kind) && random_byte() < 16
}

fn random_byte() -> u8 {
    let mut byte = [0];
    host::random(&mut byte);
    byte[0]
}

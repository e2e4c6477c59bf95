//! The port through which a test in the guest directs the host, under `on-request`.
//!
//! The guest writes a line, byte by byte: `+WAY` turns a misbehaviour on, `-NAME` turns it off and
//! `?NAME` only names it. A read gives the number of effects that the misbehaviour of the last line
//! has had since it was turned on, or all ones if that line made no sense.

use core::sync::atomic::Ordering::SeqCst;

use snp_misbehaviour::{Kind, Misbehaviour};
use spin::mutex::SpinMutex;

use super::{is_on, state, turn_off, turn_on};

const PORT: u16 = 0xE4;

struct Dialogue {
    line: [u8; 64],
    /// It counts on when the line is full.
    length: usize,
    subject: Option<Kind>,
}

static DIALOGUE: SpinMutex<Dialogue> = SpinMutex::new(Dialogue {
    line: [0; _],
    length: 0,
    subject: None,
});

/// Whether accesses to `port` belong here.
pub fn owns(port: u16) -> bool {
    port == PORT && is_on(Kind::OnRequest)
}

/// Serves a read.
pub fn read() -> u32 {
    let subject = DIALOGUE.lock().subject;
    subject.map_or(u32::MAX, |kind| state(kind).acts.load(SeqCst))
}

/// Serves a write.
pub fn write(byte: u8) {
    let Dialogue {
        line,
        length,
        subject,
    } = &mut *DIALOGUE.lock();
    if byte == b'\n' {
        *subject = line.get(..core::mem::take(length)).and_then(obey);
        return;
    }
    if let Some(slot) = line.get_mut(*length) {
        *slot = byte;
    }
    *length += 1;
}

fn obey(line: &[u8]) -> Option<Kind> {
    match str::from_utf8(line).ok()?.split_at_checked(1)? {
        ("+", misbehaviour) => {
            let misbehaviour: Misbehaviour = misbehaviour.parse().ok()?;
            turn_on(misbehaviour);
            Some(misbehaviour.kind)
        }
        ("-", name) => name.parse().ok().inspect(|&kind| turn_off(kind)),
        ("?", name) => name.parse().ok(),
        _ => None,
    }
}

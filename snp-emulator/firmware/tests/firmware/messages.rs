//! Keys, sequence numbers and types of messages.

use snp::message::{Envelope, Message};
use snp::request::{KeyRequest, Status};
use zerocopy::IntoBytes;

use crate::guest::{SETUP, VMPCK};

const FIRST: Envelope = Envelope {
    sequence: 1,
    kind: KeyRequest::KIND,
    version: 1,
    vmpck: 0,
};
const PAYLOAD: [u8; 0x20] = [0; _];

#[test]
fn each_key_accepts_only_its_next_sequence_number() {
    let mut firmware = SETUP.launch().firmware;
    let mut send = |vmpck: u8, sequence| {
        let envelope = Envelope {
            sequence,
            vmpck,
            ..FIRST
        };
        let reply = firmware.serve(Message::seal(&VMPCK[vmpck as usize], envelope, &PAYLOAD));
        reply.map(|reply| reply.envelope().sequence)
    };
    assert_eq!(send(0, 1), Ok(2));
    for sequence in [0, 1, 2, 4, 5, u64::MAX] {
        assert_eq!(send(0, sequence), Err(Status::AEAD_OFLOW));
    }
    assert_eq!(send(2, 1), Ok(2));
    assert_eq!(send(0, 3), Ok(4));
}

#[test]
fn a_bad_message_is_refused_and_uses_up_nothing() {
    let mut firmware = SETUP.launch().firmware;
    let seal = |envelope| Message::seal(&VMPCK[0], envelope, &PAYLOAD);
    let mut oversized = seal(FIRST);
    oversized.as_mut_bytes()[0x37] = 0x10;
    for message in [
        oversized,
        seal(Envelope { vmpck: 4, ..FIRST }),
        seal(Envelope { kind: 255, ..FIRST }),
        seal(Envelope {
            version: 3,
            ..FIRST
        }),
        Message::seal(&VMPCK[0], FIRST, &[0u8; 0x1F]),
    ] {
        assert_eq!(firmware.serve(message).err(), Some(Status::INVALID_PARAM));
    }
    let under_another_key = firmware.serve(Message::seal(&VMPCK[2], FIRST, &PAYLOAD));
    assert_eq!(under_another_key.err(), Some(Status::BAD_MEASUREMENT));
    assert!(firmware.serve(seal(FIRST)).is_ok());
}

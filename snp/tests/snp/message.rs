use snp::message::*;
use zerocopy::IntoBytes;

const KEY: Vmpck = [7; 32];
const ENVELOPE: Envelope = Envelope {
    sequence: 0x0103,
    kind: 5,
    version: 1,
    vmpck: 2,
};

#[test]
fn a_message_opens_only_under_its_key() {
    let mut message = Message::seal(&KEY, ENVELOPE, b"payload");
    assert_eq!(message.envelope(), ENVELOPE);
    assert_ne!(message.as_bytes()[0x60..0x67], *b"payload");
    assert_eq!(message.open(&[8; 32]), Err(Unreadable::Tag));
    assert_eq!(message.open(&KEY), Ok(&b"payload"[..]));
}

#[test]
fn tag_sequence_header_and_payload_are_all_authenticated() {
    for offset in (0..0x10).chain(0x20..0x28).chain(0x30..0x67) {
        let mut message = Message::seal(&KEY, ENVELOPE, b"payload");
        message.as_mut_bytes()[offset] ^= 0x80;
        assert!(message.open(&KEY).is_err(), "{offset:#x}");
    }
}

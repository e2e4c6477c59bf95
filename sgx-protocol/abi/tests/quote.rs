//! The quote's format.

use zerocopy::FromZeros;

use nestedsgx_abi::quote::*;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

fn quote() -> Quote {
    Quote::new(ReportBody::new_zeroed(), &[1; 96], &[2; 0x4A0], |message| {
        assert_eq!(
            (message.len(), &message[..10]),
            (432, &b"NSGXQUOT\x01\0"[..])
        );
        [3; 96]
    })
}

#[test]
fn certificates_change_only_the_length() {
    let (bare, mut buffer) = (quote(), [0; MAX_SIZE]);
    assert_eq!(Quote::parse(bare.as_bytes()), Ok((&bare, &[][..])));
    let whole = append_certificates(&bare, &[b"leaf", b"issuer"], &mut buffer).unwrap();
    let (parsed, certificates) = Quote::parse(whole).unwrap();
    assert_eq!(certificates, b"leafissuer");
    assert_eq!(
        *parsed,
        Quote {
            remaining: U32::new(1386),
            ..bare
        }
    );
}

#[test]
fn a_quote_stays_under_8192_bytes() {
    let (filler, mut buffer) = ([0; 8192 - Quote::SIZE], [0; MAX_SIZE]);
    assert!(append_certificates(&quote(), &[&filler[1..]], &mut buffer).is_ok());
    let result = append_certificates(&quote(), &[&filler], &mut buffer);
    assert_eq!(result, Err(FormatError::TooLarge(8192)));
}

use snp::id_block::*;
use zerocopy::IntoBytes;

#[test]
fn numbers_are_little_endian_and_their_padding_is_checked() {
    let pair = core::array::from_fn(|index| index as u8);
    let signature = Signature::new(&pair);
    assert_eq!(
        [signature.r[0], signature.s[0], signature.s[47]],
        [47, 95, 48]
    );
    assert_eq!(signature.pair(), Some(pair));
    for padding in (48..72).chain(120..0x200) {
        let mut changed = signature.clone();
        changed.as_mut_bytes()[padding] = 1;
        assert_eq!(changed.pair(), None);
    }
    let mut key = PublicKey::new(&pair);
    assert_eq!(key.pair(), Some(pair));
    key.curve = 3;
    assert_eq!(key.pair(), None);
}

//! The text forms of bytes: hex, base64 and PEM.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT};

use crate::Refusal;

const PEM_START: &str = "-----BEGIN ";

/// Decodes the file as UTF-8, or as UTF-16 if it has that byte order mark. Returns `None` if the
/// text has control characters other than white space, as all the binary formats here do.
pub(crate) fn text(file: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, _) = encoding_rs::UTF_8.decode(file);
    let binary = text.chars().any(|c| c.is_control() && !c.is_whitespace());
    (!binary).then_some(text)
}

/// The characters that should be hex digits. White space, colons or commas may separate groups of
/// them, and each group may start with `0x`.
fn digits(text: &str) -> String {
    let groups = text.split(|c: char| c.is_whitespace() || c == ':' || c == ',');
    let digits = groups.map(|group| {
        group
            .strip_prefix("0x")
            .or_else(|| group.strip_prefix("0X"))
            .unwrap_or(group)
    });
    digits.collect()
}

/// Decodes hex in upper or lower case, in any of the groupings that [`digits`] takes.
pub(crate) fn decode_hex(text: &str) -> Result<Vec<u8>, hex::FromHexError> {
    hex::decode(digits(text))
}

/// Decodes hex, or base64 in either alphabet.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    let packed: String = text.split_whitespace().collect();
    let base64 = |alphabet| {
        let engine = GeneralPurpose::new(alphabet, PAD_INDIFFERENT);
        engine.decode(&packed).ok()
    };
    (decode_hex(text).ok())
        .or_else(|| base64(&base64::alphabet::STANDARD))
        .or_else(|| base64(&base64::alphabet::URL_SAFE))
}

/// Says what keeps `text` from being hex, if that is one character among many digits.
pub(super) fn slip_in_hex(text: &str) -> Option<String> {
    const MANY: usize = 100;
    let digits = digits(text);
    let mut others = (digits.chars().zip(1..)).filter(|(c, _)| !c.is_ascii_hexdigit());
    match (others.next(), others.next()) {
        _ if digits.len() < MANY => None,
        (None, _) if digits.len() % 2 == 1 => Some("it has an odd number of hex digits".into()),
        (Some((other, place)), None) => Some(format!("it is hex but for {other:?}, digit {place}")),
        _ => None,
    }
}

pub(super) fn is_pem(text: &str) -> bool {
    text.contains(PEM_START)
}

/// The contents of each PEM block. Any text may stand between the blocks.
pub(super) fn pem_blocks(text: &str) -> Result<Vec<Vec<u8>>, Refusal> {
    let blocks = pem::parse_many(text)
        .map_err(|error| Refusal::malformed(format!("damaged PEM: {error}")))?;
    if blocks.len() != text.matches(PEM_START).count() {
        return Err(Refusal::malformed("damaged PEM: a block has no END line"));
    }
    Ok(blocks.into_iter().map(pem::Pem::into_contents).collect())
}

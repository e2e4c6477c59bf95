//! Evidence that our own commands write: one JSON object that names its format, with binary fields
//! in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::Refusal;

/// Parses a file that should be `what`, in this `format`.
pub(crate) fn parse<T: DeserializeOwned>(
    file: &[u8],
    what: &str,
    format: &str,
) -> Result<T, Refusal> {
    let text = super::text(file).filter(|text| text.trim_start().starts_with('{'));
    let text = text.ok_or_else(|| {
        Refusal::malformed(format!("these {} bytes are no JSON object", file.len()))
    })?;
    let json: Value = serde_json::from_str(&text).map_err(|error| match error.is_eof() {
        true => Refusal::malformed("the evidence is cut short"),
        false => Refusal::malformed(format!("damaged JSON: {error}")),
    })?;
    if json["format"] != format {
        let refusal = Refusal::malformed(format!("this is not {what} in a known format"));
        return Err(refusal.values(json!(format), &json["format"]));
    }
    T::deserialize(json).map_err(|error| Refusal::malformed(format!("damaged evidence: {error}")))
}

pub(crate) fn base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    (BASE64_STANDARD.decode(text))
        .map_err(|error| de::Error::custom(format!("not base64: {error}")))
}

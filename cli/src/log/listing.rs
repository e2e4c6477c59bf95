//! Records as lines of text or of JSON. No record can start a line of its own, or drive a terminal.

use std::cell::Cell;
use std::io::{self, Write};

use anyhow::Result;
use nestedsgx_verifier::json::merge;
use nestedsgx_verifier::log::{Head, Record};
use nestedsgx_verifier::{Hex, Refusal};
use serde_json::{Value, json};

use super::fields;

/// Whether a character shows as itself. Besides control characters, Rust escapes those that reorder
/// or hide text.
fn is_plain(character: char) -> bool {
    character.is_ascii_graphic() || character.escape_debug().len() == 1
}

/// Bytes as text from which they can be recovered, with Rust's escapes.
pub fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' | '"' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", escaped(bytes).replace('"', "\\\""))
}

pub struct Listing<W> {
    pub out: W,
    pub as_json: bool,
}

impl<W: Write> Listing<W> {
    /// Prints records of the log with this head, and says where the log has refused any.
    pub fn print(
        &mut self,
        head: &Head,
        records: impl Iterator<Item = Result<Record, Refusal>>,
    ) -> Result<()> {
        let log = Hex(head.id).to_string();
        let mut refused = 0;
        if !self.as_json {
            writeln!(self.out, "# log {log}")?;
        }
        for record in records {
            let record = record?;
            self.refusals(&log, &mut refused, record.header.refused.get())?;
            match self.as_json {
                true => self.json_line(&json_of(&log, &record))?,
                false => writeln!(self.out, "{}", text_of(&record))?,
            }
        }
        self.refusals(&log, &mut refused, head.refused.get())?;
        Ok(self.out.flush()?)
    }

    fn refusals(&mut self, log: &str, shown: &mut u64, total: u64) -> io::Result<()> {
        match total.saturating_sub(std::mem::replace(shown, total)) {
            0 => Ok(()),
            count if self.as_json => {
                self.json_line(&json!({ "log": log, "kind": "refused", "count": count }))
            }
            count => writeln!(self.out, "# the log was full, and refused {count} records"),
        }
    }

    /// JSON itself needs only the first 32 control characters escaped.
    fn json_line(&mut self, object: &Value) -> io::Result<()> {
        let mut line = String::new();
        for character in object.to_string().chars() {
            if is_plain(character) {
                line.push(character);
            } else {
                let escape = |unit: &u16| format!("\\u{unit:04x}");
                line.extend(character.encode_utf16(&mut [0; 2]).iter().map(escape));
            }
        }
        writeln!(self.out, "{line}")
    }
}

/// JSON has no place for bytes that are not UTF-8, so a record with any also shows its whole body.
fn json_of(log: &str, record: &Record) -> Value {
    let is_lossy = Cell::new(false);
    let fields = fields::of(record, &|bytes| {
        is_lossy.set(is_lossy.get() || str::from_utf8(bytes).is_err());
        String::from_utf8_lossy(bytes).into()
    });
    let mut object = merge(
        json!({ "log": log, "number": record.header.number.get() }),
        fields,
    );
    if is_lossy.get() {
        object["body"] = hex::encode(&record.body).into();
    }
    object
}

fn text_of(record: &Record) -> String {
    fn plain(value: &Value) -> String {
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        match value {
            Value::Null => "-".into(),
            Value::String(text) => text.clone(),
            Value::Array(items) => list(items.iter().map(plain).collect()),
            Value::Object(items) => list(
                items
                    .iter()
                    .map(|(key, it)| format!("{key}: {}", plain(it)))
                    .collect(),
            ),
            other => other.to_string(),
        }
    }

    let mut line = record.header.number.to_string();
    for (key, value) in fields::of(record, &quoted)
        .as_object()
        .into_iter()
        .flatten()
    {
        line += &match (key.as_str(), plain(value).as_str()) {
            ("time" | "kind", value) => format!(" {value}"),
            ("auid", "-") | ("bits", "64") | ("hints", "[]") | ("missing_bytes", "0") => continue,
            (key, value) => format!(" {key}={value}"),
        };
    }
    line
}

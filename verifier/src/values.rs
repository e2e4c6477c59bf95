//! The values that users write in policies and on command lines.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use snp::report::Report;
use snp::tcb::Product;

use crate::Refusal;
use crate::input::decode_hex;

/// Exactly `N` bytes, written in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex<const N: usize>(pub [u8; N]);

impl<const N: usize> FromStr for Hex<N> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = decode_hex(text).map_err(|error| format!("not hex: {error}"))?;
        let wrong_size = |bytes: Vec<u8>| format!("{} hex digits, not {}", 2 * bytes.len(), 2 * N);
        bytes.try_into().map(Self).map_err(wrong_size)
    }
}

impl<const N: usize> fmt::Display for Hex<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// An enclave's report data: 1 to 64 bytes, and zeros after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportData(pub [u8; 64]);

impl ReportData {
    /// Pads `bytes` with zeros to 64 bytes. Fails if `bytes` is empty or longer than that.
    pub fn new(bytes: &[u8]) -> Result<Self, Refusal> {
        padded(bytes).map(Self).ok_or_else(|| {
            Refusal::malformed(format!(
                "report data has 1 to 64 bytes, not {}",
                bytes.len()
            ))
        })
    }
}

impl FromStr for ReportData {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = decode_hex(text).map_err(|error| format!("not hex: {error}"))?;
        Self::new(&bytes).map_err(|refusal| refusal.message)
    }
}

/// The family ID in an image's ID block, by which the owner names a line of images. It is written
/// as 32 hex digits, or as a name of up to 16 ASCII characters that is padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FamilyId(pub [u8; 16]);

impl FamilyId {
    /// The family of an image whose owner chose none.
    pub const DEFAULT: Self = Self(*b"NestedSGX\0\0\0\0\0\0\0");

    fn from_name(name: &str) -> Option<Self> {
        let printable = name.bytes().all(|byte| byte.is_ascii_graphic());
        padded(name.as_bytes()).filter(|_| printable).map(Self)
    }
}

impl FromStr for FamilyId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_name(text)
            .or_else(|| text.parse().ok().map(|Hex(bytes)| Self(bytes)))
            .ok_or_else(|| "neither 32 hex digits nor a name of 1 to 16 ASCII characters".into())
    }
}

impl fmt::Display for FamilyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = str::from_utf8(&self.0)
            .unwrap_or_default()
            .trim_end_matches('\0');
        match Self::from_name(name) {
            Some(_) => f.write_str(name),
            None => Hex(self.0).fmt(f),
        }
    }
}

/// A chip's ID, written in hex: 64 bytes, or the 8 that Turin has before its zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChipId([u8; 64]);

impl ChipId {
    /// The ID in a report, unless the host hides it.
    pub fn of(report: &Report) -> Option<Self> {
        Self::new(report.chip_id)
    }

    fn new(id: [u8; 64]) -> Option<Self> {
        (id != [0; 64]).then_some(Self(id))
    }
}

impl FromStr for ChipId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = decode_hex(text).map_err(|error| format!("not hex: {error}"))?;
        let fits = |product: &Product| product.chip_id_size() == bytes.len();
        let id = padded(&bytes).filter(|_| Product::ALL.iter().any(fits));
        let id = id.ok_or_else(|| format!("{} hex digits, not 128 or 16", 2 * bytes.len()))?;
        Self::new(id).ok_or_else(|| "zeros are a hidden chip ID, which names no chip".into())
    }
}

impl fmt::Display for ChipId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Hex(self.0).fmt(f)
    }
}

/// What a policy calls one of its entries: 1 to 100 characters on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_fit = (1..=100).contains(&text.chars().count()) && !text.contains(char::is_control);
        (is_fit.then(|| Self(text.into()))).ok_or("a name is 1 to 100 characters on one line")
    }
}

fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut array = [0; N];
    array.get_mut(..bytes.len())?.copy_from_slice(bytes);
    (!bytes.is_empty()).then_some(array)
}

macro_rules! deserialize_from_str {
    ($type:ty $(, $size:ident)?) => {
        impl<'de $(, const $size: usize)?> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

deserialize_from_str!(Hex<N>, N);
deserialize_from_str!(ReportData);
deserialize_from_str!(FamilyId);
deserialize_from_str!(ChipId);
deserialize_from_str!(Name);
deserialize_from_str!(crate::CommandLine);

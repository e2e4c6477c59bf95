//! Sizes of memory, as users write them.

use std::fmt;
use std::str::FromStr;

use anyhow::ensure;

/// The unit in which memory goes to a guest and to its monitor.
pub(crate) const LARGE_PAGE: Size = Size::mib(2);

const UNITS: [(&str, u32); 5] = [("T", 40), ("G", 30), ("M", 20), ("K", 10), ("", 0)];

/// A number of bytes. It is written with a binary unit: `512M`, `2G`, `2GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// This many mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// Checks that this value of `option` is one or more large pages, and not above `most`.
    pub(crate) fn check_large_pages(self, option: &str, most: Self) -> anyhow::Result<()> {
        ensure!(
            (LARGE_PAGE..=most).contains(&self) && self.0.is_multiple_of(LARGE_PAGE.0),
            "{option} must be a multiple of {LARGE_PAGE} from {LARGE_PAGE} to {most}, not {self}"
        );
        Ok(())
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected a whole number and a unit, such as 512M or 2G";
        let text = text.to_ascii_uppercase();
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let is_unit = |name: &str| match unit.strip_prefix(name) {
            Some("" | "B") => true,
            Some("IB") => !name.is_empty(),
            _ => false,
        };
        let (_, shift) = UNITS.iter().find(|(name, _)| is_unit(name)).ok_or(FORM)?;
        let count: u64 = digits.parse().map_err(|_| FORM)?;
        count
            .checked_mul(1 << shift)
            .map(Self)
            .ok_or("that is too large")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS
            .iter()
            .find(|(_, shift)| self.0 != 0 && self.0.trailing_zeros() >= *shift)
        {
            Some((name, shift)) if *shift > 0 => write!(f, "{}{name}", self.0 >> shift),
            _ => write!(f, "{}B", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_size() {
        for text in [
            "2G",
            "2g",
            "2GB",
            "2GiB",
            "2048M",
            "2097152K",
            "2147483648",
            "2147483648B",
        ] {
            assert_eq!(text.parse(), Ok(Size(2 << 30)), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "",
            "G",
            "-1G",
            "+1G",
            "1.5G",
            "1 G",
            "1X",
            "1iB",
            "1G,x=y",
            "16777216T",
            "１G",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_print_in_their_largest_exact_unit() {
        for text in ["0B", "1023B", "4K", "1026M", "1G", "3T"] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), text);
        }
    }
}

//! The version numbers of QEMU and Linux.

/// The first two numbers of text such as `6.12.48+deb13-amd64`.
pub fn major_and_minor(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_the_numbers_is_ignored() {
        assert_eq!(major_and_minor("6.12.48+deb13-amd64"), Some((6, 12)));
        assert_eq!(major_and_minor("7.2-rc1"), Some((7, 2)));
        assert_eq!(major_and_minor("11.1.0 (v11.1.0-42)\n"), Some((11, 1)));
        assert_eq!(major_and_minor("unknown"), None);
    }
}

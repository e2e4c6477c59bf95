//! A library with a fault.

/// The sum of the numbers up to `last`.
///
/// ```
/// assert_eq!(sums::up_to(0), 0);
/// ```
pub fn up_to(last: u32) -> u32 {
    (0..last).sum()
}

#[test]
fn up_to_zero() {
    assert_eq!(up_to(0), 0);
}

#[test]
fn up_to_three() {
    assert_eq!(up_to(3), 6, "the last number is left out");
}

#[test]
fn filtered_out() {
    unreachable!();
}

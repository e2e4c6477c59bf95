/// A checksum that depends on every value and on their order.
pub fn checksum<T: Into<u64>>(values: impl IntoIterator<Item = T>) -> u64 {
    let step = |sum: u64, value: T| crate::random::mix(sum ^ value.into());
    values.into_iter().fold(1, step)
}

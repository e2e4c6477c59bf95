//! What all tests of the engine stand on.

pub mod driver;
pub mod fake;

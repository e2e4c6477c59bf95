//! The kernel lock. A lock lasts until its VM ends, so each module has a boot of its own.

mod intruder;
mod working;

pub use intruder::CASES;

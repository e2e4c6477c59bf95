//! The protected log: the guest's [`Device`] and exporter, and a collector's [`Store`].

pub mod collector;
mod device;
pub mod export;
mod fields;
pub mod keys;
pub mod listing;
pub mod rules;
mod store;

pub use self::device::Device;
pub use self::store::{Part, Store};

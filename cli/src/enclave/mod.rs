//! From the ELF file that Cargo builds for Fortanix's target to a signed enclave.

mod scratch;
mod settings;
mod tools;

pub use scratch::Scratch;
pub use settings::Settings;
pub use tools::Tools;

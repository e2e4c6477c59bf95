//! Enclaves as files, and the way from the ELF file that Cargo builds to a signed enclave.

pub mod elf;
mod failure;
mod scratch;
mod settings;
pub mod sgxs;
pub mod sigstruct;
pub mod tools;

pub use failure::Source;
pub use scratch::Scratch;
pub use settings::Settings;
pub use tools::Tools;

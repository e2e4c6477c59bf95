//! All that the engine keeps. Nothing here knows of a call or a leaf.

pub mod aik;
pub mod all;
pub mod cipher;
pub mod counters;
pub mod enclave;
pub mod epcm;
pub mod keys;
pub mod measurement;
pub mod roots;
pub mod space;
pub mod table;

mod lease;
mod per_cpu;
mod pins;

//! The ENCLU leaves, and the asynchronous exit. SDM 41.4 has each leaf under its name.
//!
//! `run` leads a `thread` from its `entry` through each `trap` to its exit.

mod aex;
pub mod caller;
mod eenter;
mod eexit;
mod egetkey;
pub mod entry;
mod ereport;
mod eresume;
pub mod memory;
pub mod run;
mod sgx2;
mod thread;
mod trap;

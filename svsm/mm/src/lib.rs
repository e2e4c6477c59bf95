//! The memory that ring 3 runs on: a pool of private pages, and the shadow page tables that come
//! out of it.
//!
//! It reaches the machine only through a pointer to the pool and through [`Vcpu`], so that it also
//! runs in unit tests, against a model of the TLBs.

#![no_std]

mod pool;
mod space;

pub use pool::{DataPage, Pool};
pub use space::{EntryBits, Space, Vcpu};

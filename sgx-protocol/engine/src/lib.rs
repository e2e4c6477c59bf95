//! Intel SGX leaves as an SVSM protocol.
//!
//! A monitor implements [`platform::Platform`], makes one [`Engine`] and passes
//! it every SVSM call of protocol [`PROTOCOL`]. The calls are described in
//! [`nestedsgx_abi::call`].
//!
//! # What keeps a page alive
//!
//! A call that uses an address space holds it, an address space holds its
//! enclave, and no page leaves an enclave that has an address space. So a thread
//! pins its TCS and its SSA frame without a lock, and a mapping that was checked
//! against the EPCM once stays right.
//!
//! # Locks
//!
//! | Lock | Guards | Taken by | If it is held |
//! |---|---|---|---|
//! | Verifier | The heap's room for RSA | EINIT, before the next | Waits until the tick |
//! | Enclave | Measurement, page count, changes to the EPCM | ENCLS leaves, creating a space | Waits until the tick |
//! | Space, shared | The life of the shadow tables | Enter, map, unmap | Unfinished at once |
//! | Space, exclusive | The same | Destroying a space | Unfinished at once |
//! | TCS | The TCS and its SSA stack | Enter | #GP at once |
//! | Roots | The cache of sealing roots, but not a request for one | EGETKEY | Waits until the tick |
//! | SNP report | The AIK's report, and a request for one | Quoting, refreshing | Waits until the tick |
//!
//! The order is that of the table, and the platform's own locks come last. Only
//! a space's share and a TCS are held across [`Platform::run`], and no call waits
//! for those.
//!
//! [`Platform::run`]: platform::Platform::run

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod aex;
mod arch;
mod cpuid;
mod egetkey;
mod enclave;
mod encls;
mod engine;
mod enter;
mod epcm;
mod error;
mod exception;
mod keys;
mod measurement;
mod memory;
mod quote;
mod report;
mod request;
mod roots;
mod sigstruct;
mod space;
mod table;
mod thread;

pub mod platform;

use core::ops::RangeInclusive;

pub use cpuid::{CpuidLeaf, cpuid_leaves};
pub use engine::Engine;
pub use error::CallError;
pub use nestedsgx_abi::call::PROTOCOL;

/// The versions of [`PROTOCOL`] that the engine speaks.
pub const VERSIONS: RangeInclusive<u32> = 1..=nestedsgx_abi::call::PROTOCOL_VERSION;

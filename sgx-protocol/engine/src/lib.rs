//! Intel SGX leaves as an SVSM protocol.
//!
//! A monitor implements [`platform::Platform`], makes one [`Engine`] and passes
//! it every SVSM call of protocol [`PROTOCOL`]. The calls are described in
//! [`nestedsgx_abi::call`].
//!
//! # What keeps a page alive
//!
//! A call that uses an address space holds it, and an address space holds its
//! enclave. While an enclave has an address space, a page leaves it, or loses a
//! right, in three steps:
//!
//! 1. EBLOCK, EMODPR or EMODT marks the page untracked. From then on it can be
//!    neither pinned nor mapped.
//! 2. ETRACK sees that the last pin has gone, takes the page out of every address
//!    space and TLB, and clears the mark.
//! 3. EWB or EACCEPT goes ahead only without that mark, and EREMOVE only after EACCEPT.
//!
//! Whoever touches a page without the enclave's lock pins it first: a thread its
//! TCS, its SSA frame and a leaf's operands, and MAP the page that it maps.
//!
//! # Locks
//!
//! | Lock | Guards | Taken by | If it is held |
//! |---|---|---|---|
//! | Verifier | The heap's room for RSA | EINIT, before the next | Waits until the tick |
//! | Enclave | Measurement, page count, changes to the EPCM | ENCLS leaves, the ENCLU leaves of SGX2, creating a space | Waits until the tick |
//! | Space, shared | The life of the shadow tables | Map, unmap, ETRACK, and Enter without a lease | Unfinished at once |
//! | Space, exclusive | The same | Destroying a space | Unfinished at once |
//! | A vCPU's lease | The same, for the space that it entered last | Enter on that vCPU, destroying that space | Enter does without; destroying is unfinished at once |
//! | TCS | The TCS and its SSA stack | Enter | #GP at once |
//! | Roots | The cache of sealing roots, but not a request for one | EGETKEY | Waits until the tick |
//! | SNP report | The AIK's report, and a request for one | Quoting, refreshing | Waits until the tick |
//!
//! Locks that are waited for are taken in the order of the table, and the platform's
//! own come last. Only a space's share or lease, a TCS and pins are held across
//! [`Platform::run`], and no call waits for those. Once a vCPU has its lease, an entry
//! and its exit write no lock or counter that a thread of another TCS uses.
//!
//! [`Platform::run`]: platform::Platform::run

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

#[macro_use]
mod request;

mod accept;
mod aex;
mod arch;
mod cpuid;
mod debug;
mod egetkey;
mod enclave;
mod encls;
mod engine;
mod enter;
mod epcm;
mod error;
mod exception;
mod exitless;
mod keys;
mod lease;
mod measurement;
mod memory;
mod modify;
mod paging;
mod quote;
mod report;
mod roots;
mod scrub;
mod secinfo;
mod sigstruct;
mod space;
mod table;
mod thread;

pub mod platform;
pub mod primitives;

use core::ops::RangeInclusive;

pub use cpuid::{CpuidLeaf, cpuid_leaves};
pub use engine::Engine;
pub use error::CallError;
pub use nestedsgx_abi::call::PROTOCOL;

/// The versions of [`PROTOCOL`] that the engine speaks.
pub const VERSIONS: RangeInclusive<u32> = 1..=nestedsgx_abi::call::PROTOCOL_VERSION;

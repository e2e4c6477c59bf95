//! The SGX engine: an emulation of Intel's Software Guard Extensions (SGX) for a virtual machine
//! under AMD's Secure Encrypted Virtualization with Secure Nested Paging (SEV-SNP).
//!
//! The engine runs in the monitor, a Secure VM Service Module (SVSM) at virtual machine privilege
//! level 0 (VMPL0), the most privileged one. The guest runs at a less privileged VMPL, and its
//! driver reaches the engine through the calls of an SVSM protocol, which [`nestedsgx_abi::call`]
//! describes. Enclaves run in ring 3 of VMPL0. The engine trusts neither the guest nor the host
//! (the hypervisor).
//!
//! A monitor that is built on `svsm-api` makes one [`SgxProtocol`] from its services. Any other
//! monitor implements [`platform::Platform`], makes one [`Engine`], and passes it every SVSM call
//! of protocol [`PROTOCOL`].
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | Leaf | One function of the instruction ENCLS (for the kernel) or ENCLU (for ring 3) |
//! | EPC | Enclave page cache: the memory that holds enclaves, which the guest cannot access |
//! | EPCM | EPC map: each page's owner, linear address, type and access rights |
//! | SECS | SGX enclave control structure: the page with an enclave's range and identity |
//! | TCS | Thread control structure: the page through which one thread enters an enclave |
//! | AEX | Asynchronous enclave exit, which an interrupt or an exception causes |
//! | AEP | Asynchronous exit pointer: where the application continues after an AEX |
//! | SSA | State save area: a TCS's stack of frames, in which an AEX saves the registers |
//! | CSSA, NSSA | How many SSA frames of a TCS are in use, and how many it has |
//! | KSS | Key separation and sharing: an SGX feature that adds fields to an identity |
//! | SVN | Security version number. CPUSVN is the platform's, and ISVSVN the enclave's. |
//! | TCB | Trusted computing base. Here, the SVNs of AMD's firmware and microcode. |
//! | Firmware | The SNP firmware on AMD's secure processor, which signs reports and derives keys |
//! | AIK | Attestation identity key, with which the engine signs quotes |
//! | Extended state | The registers that XSAVE manages. XFRM is an enclave's value of XCR0. |
//! | Address space | The shadow page tables on which one enclave runs for one process |
//! | Miss | A #PF that the driver can resolve by mapping the page into the address space |
//! | Tick | The monitor's timer. When it fires, the call ends so that the guest can run. |
//! | Unfinished | The status of a call that stopped early. The driver repeats that call. |
//! | SDM | Volume 3D of Intel's Software Developer's Manual, as numbered in edition 325384-059US |
//!
//! # Where things are
//!
//! Each folder uses only the folders above it in this table, and no modules form an import cycle.
//!
//! | Folder | Holds |
//! |---|---|
//! | `arch` | Intel's structures and constants, and the checks that need no state |
//! | `state` | Everything that the engine keeps between calls |
//! | `encls` | The leaves that the driver calls |
//! | `enclu` | The leaves that an application or an enclave executes, and the AEX |
//! | `calls` | The calls that are not ENCLS leaves, such as ENTER, MAP and GET_QUOTE |
//!
//! `protocol.rs` dispatches each call to its handler, and shows which state each handler gets.
//!
//! # What keeps a page alive
//!
//! The EPCM owns every page of an enclave. A page number from the guest gives access to the page
//! only under the enclave's lock or through a pin, and both ways check that the page belongs to
//! that enclave. A pin is a counted reference to a page. Code that touches a page without the
//! enclave's lock pins it first: a thread pins its TCS, its SSA frame and a leaf's operands, and
//! MAP pins the page that it maps.
//!
//! An address space cannot be destroyed while a call uses it, and an enclave cannot be removed
//! while it has an address space. Threads may be running in such an enclave, so taking a page or an
//! access right away from it needs three steps:
//!
//! 1. EBLOCK, EMODPR or EMODT marks the page as untracked. While it has that mark, the page can be
//!    neither pinned nor mapped.
//! 2. ETRACK checks that no pin remains, removes the page from every address space and TLB, and
//!    clears the mark.
//! 3. EWB and EACCEPT refuse a page that still has the mark. EREMOVE refuses the page until the
//!    enclave has accepted its trimming with EACCEPT.
//!
//! # Locks
//!
//! A call waits for the following locks, but only until the tick, because the host can stop the
//! vCPU that holds one. They are taken in the order of the table, and the monitor's own locks come
//! last. One wait ignores the tick: that of ECREATE for the lock of the slot that it fills.
//!
//! | Lock | Guards | Taken by |
//! |---|---|---|
//! | RSA heap | The heap space reserved for RSA | EINIT |
//! | Enclave | Measurement, page count, EPCM changes | ENCLS and SGX2 ENCLU leaves, CREATE_SPACE |
//! | Roots | The cache of sealing roots, but not the firmware request | EGETKEY |
//! | SNP report | The AIK's report, and the firmware request | GET_QUOTE, REFRESH_REPORT |
//!
//! In a resident launch, MAP takes the enclave's lock too, while it holds its address space.
//!
//! No call waits for the remaining locks:
//!
//! - An address space's lock keeps its shadow tables alive. MAP, UNMAP, ETRACK and an ENTER without
//!   a lease take it shared, and CREATE_SPACE and DESTROY_SPACE take it exclusively. A call that
//!   cannot get it is unfinished.
//! - A vCPU's lease keeps alive the address space that the vCPU entered last. If the lease is
//!   locked, ENTER takes the space's shared lock instead, and DESTROY_SPACE is unfinished.
//! - ENTER claims a TCS, and with it that TCS's SSA frames. A second entry raises #GP.
//!
//! While an enclave runs, its thread holds only its address space (by shared lock or lease), its
//! TCS and pins, and no call waits for any of those.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arch;
mod calls;
#[cfg(feature = "platform")]
mod embedding;
mod encls;
mod enclu;
mod error;
mod machine;
mod mode;
mod protocol;
mod request;
mod state;

#[cfg(feature = "platform")]
pub mod platform;

pub use arch::cpuid::{CpuidLeaf, cpuid_leaves, cpuid_leaves_in};
#[cfg(feature = "platform")]
pub use embedding::Engine;
pub use error::CallError;
pub use machine::{Machine, SgxFirmware};
pub use mode::Mode;
pub use nestedsgx_abi::call::PROTOCOL;
pub use nestedsgx_abi::quote::SnpReport;
pub use protocol::{SgxProtocol, VERSIONS};
pub use svsm_api::crypto as primitives;

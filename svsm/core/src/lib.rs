//! The part of the monitor that decides who may use which frame of memory, takes the guest's calls
//! and talks to the SNP firmware. It reaches the machine only through [`hardware::Hardware`] and
//! [`channel::Host`], so that it also runs in unit tests.
//!
//! # Terms
//!
//! - The monitor is an SVSM (Secure VM Service Module). It runs at VMPL0, the most privileged of
//!   the four VM privilege levels in an AMD SEV-SNP VM.
//! - The *guest* is OVMF and Linux, at VMPL2. The *host* is the hypervisor. Neither is trusted.
//! - The RMP (reverse map table) is the hardware's table of each page's owner, of whether the VM
//!   has validated the page with PVALIDATE, and of the permissions that RMPADJUST gave each VMPL.
//! - A VMSA (VM save area) is the page that holds the registers of one vCPU at one VMPL.
//! - A *calling area* is the page in which a vCPU of the guest marks a call as pending.
//!
//! # Locking
//!
//! A frame's record is one atomic word, and a call that finds it busy fails instead of waiting. The
//! only locks in this crate guard each vCPU's registration (its VMSA and calling area). One is held
//! for at most one change of VMSA, and two are never held at once. A frame's record may change
//! while such a lock is held.

#![no_std]
// The crate has no `unsafe` block. This is not `forbid` because `Frames::unpin` is an `unsafe fn`.
#![deny(unsafe_code)]

extern crate alloc;

pub mod caller;
pub mod channel;
pub mod cpuid;
pub mod frames;
pub mod hardware;
pub mod image;
mod kernel;
pub mod memory;
pub mod plan;
pub mod protocol;
pub mod sealing;
pub mod shootdown;
pub mod vcpus;
mod vmsa;
pub mod xstate;

pub use vmsa::Level;

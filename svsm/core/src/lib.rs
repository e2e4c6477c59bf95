//! The part of the monitor that decides who may have which frame, takes the guest's calls and talks
//! to the SNP firmware. It reaches the machine only through [`hardware::Hardware`] and
//! [`channel::Host`], so that it also runs in unit tests.
//!
//! # Locking
//!
//! A frame's record is one atomic word, and a call that finds it busy fails instead of
//! waiting. The only lock is each vCPU's registration. It is held for at most one change of VMSA,
//! never two at once, and may be held while a record changes.

#![no_std]
// There is no `unsafe` block here. One function is declared `unsafe`, to guard the frame record.
#![deny(unsafe_code)]

extern crate alloc;

pub mod caller;
pub mod channel;
pub mod frames;
pub mod hardware;
pub mod image;
pub mod memory;
pub mod plan;
pub mod protocol;
pub mod sealing;
pub mod shootdown;
pub mod vcpus;
mod vmsa;
pub mod xstate;

pub use vmsa::Level;

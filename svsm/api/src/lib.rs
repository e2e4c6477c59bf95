//! The interface between the monitor and the protocols that it serves. This crate depends on no
//! particular protocol, and touches no hardware.
//!
//! The monitor is an SVSM (Secure VM Service Module): the code that runs at VMPL0, the most
//! privileged of the four VM privilege levels in an AMD SEV-SNP VM. The *guest* is the untrusted
//! software that calls it, and the *host* is the hypervisor, which is untrusted too. A VMSA (VM
//! save area) is the page that holds the registers of one vCPU at one VMPL.
//!
//! A protocol is a crate that implements [`Protocol`](protocol::Protocol). It is generic over the
//! monitor, and its bounds name only those traits of [`services`], [`pool`] and [`user`] that it
//! uses. The bounds therefore show everything that the protocol can reach, and a unit test has to
//! implement only those traits.

#![no_std]
#![forbid(unsafe_code)]

pub mod address;
pub mod compartment;
pub mod crypto;
pub mod kernel;
pub mod pool;
pub mod protocol;
pub mod request;
pub mod scrub;
pub mod services;
pub mod user;

/// Compiles and runs the manual's example of a protocol.
#[cfg(doctest)]
#[doc = include_str!("../../../CONTRIBUTING.md")]
struct Manual;

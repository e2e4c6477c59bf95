//! Intel SGX leaves as an SVSM protocol.

#![no_std]
#![forbid(unsafe_code)]

pub mod platform;

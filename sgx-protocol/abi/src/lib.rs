//! The formats that the monitor, the driver and applications exchange.
//!
//! [`call`], [`pages`] and [`exitless`] are the SVSM protocol between driver and monitor,
//! [`code`] its results, and [`ioctl`] the interface of `/dev/nestedsgx`. [`Header`]
//! prints them all as the C header `include/nestedsgx_abi.h`.

#![no_std]
#![forbid(unsafe_code)]

#[macro_use]
mod describe;
mod header;

pub mod call;
pub mod code;
pub mod exitless;
pub mod ioctl;
pub mod manifest;
pub mod pages;
pub mod quote;

pub use header::Header;

//! The formats that the monitor, the driver and applications exchange.

#![no_std]
#![forbid(unsafe_code)]

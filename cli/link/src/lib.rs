//! The connection between `nestedsgx run` and the guest's init.
//!
//! One virtio-serial port carries [messages](ToGuest) and any number of one-way byte streams.
//! Each stream has its own window, so a reader that stalls holds up its writer and nothing else:
//! a signal still gets through when the program ignores its input.

#![forbid(unsafe_code)]

mod message;
mod mux;
mod tunnel;

pub use message::*;
pub use mux::{Inbox, Link, Receiver, Sender, StreamId, connect};
pub use tunnel::Tunnel;

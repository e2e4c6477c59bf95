//! The connection between the `nestedsgx` command and the guest's init.
//!
//! One virtio-serial port carries [messages](ToGuest), any number of one-way byte streams, and
//! [tunnels](Tunnel) between sockets. Each stream and tunnel has its own window, so a reader that
//! stalls holds up its writer and nothing else: a signal still gets through when the program
//! ignores its input.
//!
//! In a [VM that stays up](kept), each program has a link of its own inside a tunnel.

#![forbid(unsafe_code)]

mod connection;
pub mod kept;
mod message;
mod mux;
mod relay;
mod settings;
mod terminal;
mod tunnel;

pub use message::*;
pub use mux::{Inbox, Link, Receiver, Sender, StreamId, connect};
pub use settings::{Limit, RESOURCES, Settings, SignalSet};
pub use terminal::{Keyboard, Modes, TerminalNews};
pub use tunnel::{MAX_TUNNELS, Tunnel};
/// The word on the kernel's command line that makes init load the driver for the vTPM.
pub const TPM_ARGUMENT: &str = "nestedsgx-tpm";
/// The word there that makes init lock the kernel before it starts any program.
pub const LOCK_ARGUMENT: &str = "nestedsgx-lock";
/// The module that locks the kernel.
pub const LOCK_MODULE: &str = "nestedsgx_lock";
/// Where that module has its files.
pub const LOCK_FOLDER: &str = "/sys/kernel/nestedsgx_lock";

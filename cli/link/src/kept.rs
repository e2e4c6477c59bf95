//! What the host and the guest say to each other in a VM that stays up.

use std::ffi::OsString;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{StreamId, System, User};

/// The word on the kernel's command line that asks init for this conversation.
pub const INIT_ARGUMENT: &str = "nestedsgx-stay-up";

/// A VM may outlast the release that has started it. Raise this with any change to what `exec` says
/// to a keeper or to an attendant.
pub const PROTOCOL: u32 = 3;

/// A message from the host.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The answer to [`Report::Booted`].
    Prepare {
        /// How to set the guest up.
        system: Box<System>,
        /// For whom.
        owner: Owner,
        /// The host's clock.
        now: SystemTime,
    },
    /// Someone wants to run a program.
    Attend {
        /// The tunnel that carries the link for that program.
        stream: StreamId,
        /// What the guest must not take from its caches any longer.
        outdated: Outdated,
    },
    /// A client has connected to a forwarded port.
    Connect {
        /// The tunnel that carries the connection.
        stream: StreamId,
        /// The port on the guest's loopback interface.
        port: u16,
    },
    /// End all programs, and power off.
    Stop,
}

/// A message from the guest.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Linux has booted.
    Booted,
    /// The guest takes programs.
    Prepared,
    /// The guest could not be set up, for this reason.
    Failed(String),
}

/// The user for whom the guest's services run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    /// Their credentials.
    pub user: User,
    /// Their environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Their working directory.
    pub directory: OsString,
}

/// The files that have changed on the host since the guest last heard of them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outdated {
    /// FUSE notifications, each for one write to `/dev/fuse`.
    pub notifications: Vec<serde_bytes::ByteBuf>,
    /// Whether the guest remembers so many files that it should forget those it is not using.
    pub crowded: bool,
}

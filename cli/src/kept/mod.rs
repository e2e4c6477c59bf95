//! VMs that stay up.
//!
//! Each has a [`Keeper`]: a process that owns its QEMU, serves its files, and has an entry in the
//! user's [`Registry`]. `exec` asks at the keeper's socket for [`admission`], and then speaks
//! through that socket to an attendant in the guest, as `run` speaks to init. The user's own guest has
//! an [`ApplianceKeeper`] instead, and takes no programs.

pub mod admission;
mod appliance;
mod door;
mod entry;
mod keeper;
mod name;
mod notify;
mod ports;
mod registry;
pub mod spawn;

pub use appliance::ApplianceKeeper;
pub use entry::{Entry, Record, State};
pub use keeper::{Keeper, STOP_TIME};
pub use name::Name;
pub use ports::{RUNNERS_PREFIX, reclaim};
pub use registry::{Claim, Found, Registry};

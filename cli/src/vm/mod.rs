//! Virtual machines on QEMU.
//!
//! A [`Machine`] gives the [`Launch`] of a VM with no guest kernel. [`Linux`] adds our kernel and its
//! devices to it, or [`OwnGuest`] the user's. Starting it gives a [`Vm`].

mod appliance;
mod boot;
mod control;
mod cpu_model;
mod disk;
mod launch;
mod linux;
mod log;
mod machine;
mod own_guest;
mod qemu;
mod tap;

pub(crate) use appliance::Appliance;
pub(crate) use boot::{Boot, Step};
pub(crate) use control::{Cause, Control};
pub use cpu_model::CpuModel;
pub use disk::Disk;
pub use launch::{Blob, Launch, Wiring};
pub(crate) use linux::command_line;
pub use linux::{KernelArg, Linux};
pub use log::Log;
pub use machine::{Backend, Machine};
pub use own_guest::{Kernel, OwnGuest};
pub use qemu::{Finished, Qemu, Vm};
pub(crate) use tap::{Attachment, Card, Interface, Mac};

/// The name of [`Backend`] in version 0.1.0.
#[deprecated = "use `Backend`"]
pub type Firmware = Backend;
/// The name of [`Finished`] in version 0.1.0.
#[deprecated = "use `Finished`"]
pub type Remains = Finished;

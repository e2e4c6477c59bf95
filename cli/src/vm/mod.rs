//! Virtual machines on QEMU.
//!
//! A [`Machine`] gives the [`Launch`] of the bare emulator, [`Linux`] adds a kernel and its
//! devices to it, and starting it gives a [`Vm`].

mod linux;
mod log;
mod machine;
mod qemu;

pub use linux::{KernelArg, Linux};
pub use log::Log;
pub use machine::{Firmware, Machine};
pub use qemu::{Launch, Qemu, Remains, Vm};

//! The frame record and the core protocol, against a model of the RMP; and the firmware channel,
//! against the emulated firmware.
//!
//! The model runs one call at a time. It shows the order of steps, but no race.

mod calls;
mod channel;
mod cpuid;
mod log;
mod machine;
mod plan;
mod validation;
mod vcpus;
mod xstate;

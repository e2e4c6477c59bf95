//! The frame record and the core protocol, against a model of the RMP.
//!
//! The model runs one call at a time. It shows the order of steps, but no race.

mod calls;
mod machine;
mod plan;
mod validation;
mod vcpus;

//! The pool and the shadow tables, against a model of the processor's page walk and TLB.
//!
//! QEMU empties its TLB at every exit to the emulator, so a missing flush would go unseen there.
//! The model keeps a translation for as long as a real processor may.

mod machine;
mod pool;
mod shootdown;
mod tables;

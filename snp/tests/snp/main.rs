//! The structures' encodings.

mod certs;
mod cpuid;
mod id_block;
mod message;
mod tcb;

//! The calls for which SGX has no leaf.

pub mod enter;
mod mailbox;
pub mod query;
pub mod quote;
pub mod serve;
pub mod spaces;

//! The emulated firmware, through the messages that a guest sends.

mod guest;
mod keys;
mod launch;
mod messages;
mod reports;

//! The commands that need no VM, on evidence, images and servers made here.

#[path = "../support/command.rs"]
mod command;
#[path = "../../../verifier/tests/support/emulator.rs"]
mod emulator;
mod enclaves;
mod fetch;
mod image;
mod loader;
#[path = "../../../verifier/tests/support/manifests.rs"]
mod manifests;
mod policy;
mod provision;
mod services;
mod verify;

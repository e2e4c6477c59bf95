//! `verify`, `verify-report`, `inspect`, `measure` and `sign`, on evidence and images made here.

#[path = "../support/command.rs"]
mod command;
#[path = "../../../verifier/tests/support/emulator.rs"]
mod emulator;
mod image;
mod loader;
#[path = "../../../verifier/tests/support/manifests.rs"]
mod manifests;
mod services;
mod verify;

//! The whole-system tests. They form one program, so that they can share boots.

mod attestation;
mod boot;
mod driver;
mod emulator;
mod enclaves;
mod firmware;
mod run_ending;
mod run_failures;
mod run_files;
mod run_network;
mod run_program;

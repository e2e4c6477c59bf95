//! The whole-system tests. They form one program, so that they can share boots.

mod attestation;
mod boot;
mod cargo_runner;
mod checkups;
mod costs;
mod debugging;
mod driver;
mod driver_cases;
mod emulator;
mod enclaves;
mod entry_library;
mod firmware;
mod isolation;
mod own_guest;
mod planes;
mod real_hosts;
mod remapping;
mod run_ending;
mod run_failures;
mod run_files;
mod run_network;
mod run_program;
mod run_stalls;
mod sdks;
mod suites;

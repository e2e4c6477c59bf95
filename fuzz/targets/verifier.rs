//! See [`nestedsgx_fuzz::verifier`].

#![no_main]

use nestedsgx_fuzz::{plant, verifier};

libfuzzer_sys::fuzz_target!(init: plant(verifier::seeds()), |data: &[u8]| verifier::run(data));

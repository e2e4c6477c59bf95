//! See [`nestedsgx_fuzz::leaves`].

#![no_main]

use nestedsgx_fuzz::{leaves, plant};

libfuzzer_sys::fuzz_target!(init: plant(leaves::seeds()), |data: &[u8]| leaves::run(data));

//! See [`nestedsgx_fuzz::requests`].

#![no_main]

use nestedsgx_fuzz::{plant, requests};

libfuzzer_sys::fuzz_target!(init: plant(requests::seeds()), |data: &[u8]| requests::run(data));

//! See [`nestedsgx_fuzz::log`].

#![no_main]

use nestedsgx_fuzz::{log, plant};

libfuzzer_sys::fuzz_target!(init: plant(log::seeds()), |data: &[u8]| log::run(data));

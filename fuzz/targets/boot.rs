//! See [`nestedsgx_fuzz::boot`].

#![no_main]

use nestedsgx_fuzz::{boot, plant};

libfuzzer_sys::fuzz_target!(init: plant(boot::seeds()), |data: &[u8]| boot::run(data));

//! See [`nestedsgx_fuzz::core_protocol`].

#![no_main]

use nestedsgx_fuzz::{core_protocol, plant};

libfuzzer_sys::fuzz_target!(init: plant(core_protocol::seeds()), |data: &[u8]| core_protocol::run(data));

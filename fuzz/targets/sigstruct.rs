//! See [`nestedsgx_fuzz::sigstruct`].

#![no_main]

use nestedsgx_fuzz::{plant, sigstruct};

libfuzzer_sys::fuzz_target!(init: plant(sigstruct::seeds()), |data: &[u8]| sigstruct::run(data));

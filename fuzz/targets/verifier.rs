//! See [`nestedsgx_fuzz::verifier`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nestedsgx_fuzz::verifier::run(data));

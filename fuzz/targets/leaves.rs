//! See [`nestedsgx_fuzz::leaves`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nestedsgx_fuzz::leaves::run(data));

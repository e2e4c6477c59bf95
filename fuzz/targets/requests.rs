//! See [`nestedsgx_fuzz::requests`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nestedsgx_fuzz::requests::run(data));

//! See [`nestedsgx_fuzz::core_protocol`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nestedsgx_fuzz::core_protocol::run(data));

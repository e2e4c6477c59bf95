//! See [`nestedsgx_fuzz::sigstruct`].

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| nestedsgx_fuzz::sigstruct::run(data));

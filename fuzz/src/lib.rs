//! What the fuzzers do with their input. Each module has `run`, which panics on a finding, and
//! `seeds`, which gives well-formed inputs to start from.
//!
//! They stand on the fakes and models of the crates' own tests, and so check the same contracts.

pub mod boot;
pub mod core_protocol;
pub mod leaves;
pub mod log;
pub mod requests;
pub mod sigstruct;
pub mod verifier;

#[path = "../../verifier/tests/support/boot.rs"]
mod boots;
#[path = "../../verifier/tests/support/emulator.rs"]
mod emulator;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../sgx-protocol/engine/tests/engine/image.rs"]
mod image;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../sgx-protocol/engine/tests/engine/live.rs"]
mod live;
#[path = "../../verifier/tests/support/log.rs"]
mod logs;
#[path = "../../sgx-protocol/engine/tests/engine/model.rs"]
mod model;
#[allow(unused_imports, reason = "the tests use the rest")]
#[path = "../../sgx-protocol/engine/tests/engine/prelude.rs"]
mod prelude;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../svsm/core/tests/core/machine.rs"]
mod rmp;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../sgx-protocol/engine/tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::{env, fs};

use zerocopy::{FromBytes, IntoBytes};

/// Writes seeds into the corpus that `FUZZ_CORPUS` names, if any.
pub fn plant(seeds: Vec<Vec<u8>>) {
    let Some(corpus) = env::var_os("FUZZ_CORPUS") else {
        return;
    };
    fs::create_dir_all(&corpus).expect("the corpus can be made");
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed)
            .expect("the corpus can be written");
    }
}

/// The fuzzer's bytes, followed by as many zeros as are asked for.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn take<T: FromBytes + IntoBytes>(&mut self) -> T {
        let mut value = T::new_zeroed();
        let (head, rest) = self.0.split_at(size_of::<T>().min(self.0.len()));
        value.as_mut_bytes()[..head.len()].copy_from_slice(head);
        self.0 = rest;
        value
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

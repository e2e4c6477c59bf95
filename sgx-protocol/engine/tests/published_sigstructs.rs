//! SIGSTRUCTs made by others, Intel among them, from `$NESTEDSGX_TEST_DATA`.
//!
//! They come without their enclaves. EINIT compares the measurement after the
//! format and the signature, so that error shows that those two passed.

#[expect(dead_code, reason = "the other tests use the rest")]
mod support;

use std::path::Path;

use libtest_mimic::{Arguments, Trial};
use nestedsgx_abi::code::{Detail, SgxError};
use support::driver::{Driver, Page, Request};

const CASES: [&str; 3] = [
    "sgx-sigstruct-enarx",
    "sgx-sigstruct-fortanix",
    "sgx-sigstruct-intel-le",
];

fn check(folder: &Path) {
    let path = folder.join("sigstruct.bin");
    let genuine = std::fs::read(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    let mut driver = Driver::new();
    let enclave = driver.ecreate(&Page::secs()).ok().enclave;
    let answer = driver.einit(enclave, &genuine);
    answer.assert_sgx_error(SgxError::INVALID_MEASUREMENT, Detail::SIGSTRUCT_ENCLAVEHASH);

    for (offset, detail) in [
        (960, Detail::SIGSTRUCT_SIGNATURE),
        (1040, Detail::SIGSTRUCT_Q1),
        (1424, Detail::SIGSTRUCT_Q2),
    ] {
        let mut changed = genuine.clone();
        changed[offset] ^= 1;
        driver
            .einit(enclave, &changed)
            .assert_sgx_error(SgxError::INVALID_SIGNATURE, detail);
    }
}

fn main() {
    let data = std::env::var_os("NESTEDSGX_TEST_DATA").filter(|folder| !folder.is_empty());
    let trial = |case| {
        let folder = Path::new(data.as_deref().unwrap_or_default()).join(case);
        let run = move || {
            check(&folder);
            Ok(())
        };
        Trial::test(case, run).with_ignored_flag(data.is_none())
    };
    libtest_mimic::run(&Arguments::from_args(), CASES.map(trial).into()).exit();
}

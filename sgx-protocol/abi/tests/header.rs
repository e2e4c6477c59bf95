//! The committed C header agrees with the crate.

use std::process::Command;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/nestedsgx_abi.h");

#[test]
fn header_is_current() {
    assert!(
        std::fs::read_to_string(PATH).unwrap() == nestedsgx_abi::Header.to_string(),
        "stale header: cargo run -p nestedsgx-abi --example header > {PATH}"
    );
}

#[test]
fn c_compiler_agrees_with_every_size_and_offset() {
    let status = Command::new("cc")
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"])
        .args(["-include", PATH, "-xc", "/dev/null"])
        .status()
        .expect("cc runs");
    assert!(status.success());
}

/// An ioctl's number holds the size of its argument, so programs depend on both.
#[test]
fn ioctl_numbers_are_stable() {
    assert_eq!(nestedsgx_abi::ioctl::IOC_STATUS, 0x8200_a4c0);
    assert_eq!(nestedsgx_abi::ioctl::IOC_ENTER, 0xc100_a4c1);
    assert_eq!(nestedsgx_abi::ioctl::IOC_TARGET_INFO, 0x4020_a4c2);
    assert_eq!(nestedsgx_abi::ioctl::IOC_QUOTE, 0xc040_a4c3);
    assert_eq!(nestedsgx_abi::ioctl::IOC_REFRESH, 0x0000_a4c4);
}

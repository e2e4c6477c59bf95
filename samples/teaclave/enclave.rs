//! An enclave for the Teaclave SGX SDK. Nothing in it knows of NestedSGX.

#![no_std]

#[macro_use]
extern crate sgx_tstd as std;
extern crate sgx_tse;
extern crate sgx_tseal;
extern crate sgx_types;

use std::slice;
use std::string::String;

use sgx_tse::EnclaveReport;
use sgx_tseal::seal::{SealedData, UnsealedData};
use sgx_types::error::{SgxResult, SgxStatus};
use sgx_types::types::Report;

/// # Safety
///
/// `text` is null, or points to `length` bytes.
#[no_mangle]
pub unsafe extern "C" fn seal_and_open(text: *const u8, length: usize) -> SgxStatus {
    if text.is_null() {
        return SgxStatus::InvalidParameter;
    }
    // SAFETY: the code generated from enclave.edl has copied `length` bytes into the enclave.
    let text = unsafe { slice::from_raw_parts(text, length) };
    run(text).err().unwrap_or(SgxStatus::Success)
}

fn run(text: &[u8]) -> SgxResult {
    print!("MRENCLAVE ");
    for byte in Report::get_self().body.mr_enclave.m {
        print!("{byte:02x}");
    }
    println!();

    let mut blob = SealedData::<[u8]>::seal(text, None)?.into_bytes()?;
    let opened = UnsealedData::<[u8]>::unseal_from_bytes(blob.clone())?;
    println!("opened: {}", String::from_utf8_lossy(opened.to_plaintext()));

    *blob.last_mut().ok_or(SgxStatus::Unexpected)? ^= 1;
    let refusal = UnsealedData::<[u8]>::unseal_from_bytes(blob).err();
    println!("with a bit changed: {refusal:?}");
    Ok(())
}

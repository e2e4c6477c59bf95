//! `libsgx_dcap_quoteverify.so.1`: the functions of Intel's `sgx_dcap_quoteverify.h`, over
//! [`nestedsgx_verifier`]. It needs no SNP and no driver.

mod collateral;
mod settings;
mod supplemental;
mod unsupported;
mod verdict;

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;
use std::slice;
use std::time::{Duration, UNIX_EPOCH};

pub use collateral::{tee_qv_free_collateral, tee_qv_get_collateral};
use libc::time_t;
use nestedsgx_dcap::{Code, Failure, answer, required, set_load_policy};
pub use supplemental::Supplemental;
pub use verdict::QvResult;
use zerocopy::IntoBytes;

/// Intel's `tee_supp_data_descriptor_t`.
#[derive(Debug)]
#[repr(C)]
pub struct SupplementalDescriptor {
    /// The version that the caller wants, or 0 for the latest.
    pub major_version: u16,
    /// The size of the buffer.
    pub size: u32,
    /// The buffer.
    pub data: *mut u8,
}

/// The arguments that both functions for verifying have.
struct Request<'a> {
    quote: *const u8,
    quote_size: u32,
    time: time_t,
    expired: Option<&'a mut u32>,
    result: Option<&'a mut u32>,
    qve_report_info: *mut c_void,
}

/// Verifies a quote against the policy file. It returns success only with the result OK.
///
/// # Safety
/// `quote` must be NULL or valid for reading `quote_size` bytes, and `supplemental` NULL or
/// valid for writing `supplemental_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgx_qv_verify_quote(
    quote: *const u8,
    quote_size: u32,
    _collateral: *const c_void,
    time: time_t,
    expired: Option<&mut u32>,
    result: Option<&mut u32>,
    qve_report_info: *mut c_void,
    supplemental_size: u32,
    supplemental: *mut u8,
) -> Code {
    let request = Request {
        quote,
        quote_size,
        time,
        expired,
        result,
        qve_report_info,
    };
    let descriptor = SupplementalDescriptor {
        major_version: 0,
        size: supplemental_size,
        data: supplemental,
    };
    let wanted = !supplemental.is_null() || supplemental_size != 0;
    // SAFETY: The caller vouches for both buffers.
    answer("sgx_qv_verify_quote", || unsafe {
        verify(request, wanted.then_some(&descriptor))
    })
}

/// The same as [`sgx_qv_verify_quote`].
///
/// # Safety
/// As for that function, with the descriptor's buffer in place of `supplemental`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tee_verify_quote(
    quote: *const u8,
    quote_size: u32,
    _collateral: *const c_void,
    time: time_t,
    expired: Option<&mut u32>,
    result: Option<&mut u32>,
    qve_report_info: *mut c_void,
    descriptor: Option<&SupplementalDescriptor>,
) -> Code {
    let request = Request {
        quote,
        quote_size,
        time,
        expired,
        result,
        qve_report_info,
    };
    // SAFETY: The caller vouches for both buffers.
    answer("tee_verify_quote", || unsafe {
        verify(request, descriptor)
    })
}

/// Writes the size of [`Supplemental`].
#[unsafe(no_mangle)]
pub extern "C" fn sgx_qv_get_quote_supplemental_data_size(size: Option<&mut u32>) -> Code {
    answer("sgx_qv_get_quote_supplemental_data_size", || {
        *required(size, "p_data_size")? = Supplemental::SIZE;
        Ok(())
    })
}

/// Writes the version of [`Supplemental`], its size, or both. They are the same for every quote.
#[unsafe(no_mangle)]
pub extern "C" fn tee_get_supplemental_data_version_and_size(
    quote: Option<&u8>,
    _quote_size: u32,
    version: Option<&mut [u16; 2]>,
    size: Option<&mut u32>,
) -> Code {
    answer("tee_get_supplemental_data_version_and_size", || {
        required(quote, "p_quote")?;
        if version.is_none() && size.is_none() {
            return Err(invalid("p_version and p_data_size are both NULL"));
        }
        if let Some(version) = version {
            *version = Supplemental::VERSION;
        }
        if let Some(size) = size {
            *size = Supplemental::SIZE;
        }
        Ok(())
    })
}

/// Accepts Intel's four policies, which make no difference here.
#[unsafe(no_mangle)]
pub extern "C" fn sgx_qv_set_enclave_load_policy(policy: u32) -> Code {
    set_load_policy("sgx_qv_set_enclave_load_policy", policy, 4)
}

/// Accepts any path for Intel's enclave and provider library, since neither is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn sgx_qv_set_path(_kind: u32, path: Option<&c_char>) -> Code {
    answer("sgx_qv_set_path", || required(path, "p_path").map(drop))
}

/// # Safety
/// The pointers to the quote and to the supplemental data must be NULL, or valid for their sizes.
unsafe fn verify(
    mut request: Request,
    descriptor: Option<&SupplementalDescriptor>,
) -> Result<(), Failure> {
    // Whatever fails below, a caller that looks only at the result must not read OK.
    if let Some(result) = &mut request.result {
        **result = QvResult::Unspecified as u32;
    }
    let result = required(request.result, "p_quote_verification_result")?;
    let expired = required(request.expired, "p_collateral_expiration_status")?;
    *expired = 1;

    if !request.qve_report_info.is_null() {
        return Err(Code::UnsupportedMode.because(
            "Intel's verification enclave cannot judge NestedSGX quotes; pass NULL as \
             p_qve_report_info, or link nestedsgx-verifier into the enclave",
        ));
    }
    let quote = required(NonNull::new(request.quote.cast_mut()), "p_quote")?;
    let time = (request.time > 0)
        .then(|| UNIX_EPOCH + Duration::from_secs(request.time.unsigned_abs()))
        .ok_or_else(|| invalid("expiration_check_date is not after 1970"))?;
    let buffer = descriptor.map(supplemental_buffer).transpose()?;

    // SAFETY: The caller vouches for `quote_size` bytes.
    let quote = unsafe { slice::from_raw_parts(quote.as_ptr(), request.quote_size as usize) };
    let supplemental = verdict::judge(quote, time)
        .inspect_err(|failure| *result = QvResult::of(failure.code) as u32)?;
    if let Some(buffer) = buffer {
        let bytes = supplemental.as_bytes();
        // SAFETY: The caller vouches for the descriptor's size, which is at least this many bytes.
        unsafe { (buffer.as_ptr()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    (*result, *expired) = (QvResult::Ok as u32, 0);
    Ok(())
}

/// The descriptor's buffer, if it claims room for a [`Supplemental`].
fn supplemental_buffer(descriptor: &SupplementalDescriptor) -> Result<NonNull<u8>, Failure> {
    let [major, _] = Supplemental::VERSION;
    if ![0, major].contains(&descriptor.major_version) {
        return Err(Code::SupplementalDataVersionNotSupported
            .because(format!("supplemental data has only version {major}")));
    }
    if descriptor.size < Supplemental::SIZE {
        let size = Supplemental::SIZE;
        return Err(invalid(&format!("supplemental data needs {size} bytes")));
    }
    required(NonNull::new(descriptor.data), "p_supplemental_data")
}

fn invalid(reason: &str) -> Failure {
    Code::ErrorInvalidParameter.because(reason)
}

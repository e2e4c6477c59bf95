//! The rest of Intel's functions. They exist so that programs which mention them still load.

use nestedsgx_dcap::{Code, answer};

/// In the x86-64 calling convention, a function may leave out the arguments that it ignores.
macro_rules! refuse {
    ($($reason:literal: $($function:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> Code {
            answer(stringify!($function), || Err(Code::UnsupportedMode.because($reason)))
        }
    )*)*};
}

refuse! {
    "NestedSGX has no verification enclave":
        sgx_qv_get_qve_identity
        sgx_qv_free_qve_identity;
    "this library verifies NestedSGX quotes, and none from TDX":
        tdx_qv_get_quote_supplemental_data_size
        tdx_qv_verify_quote;
    "an AMD processor has no FMSPC":
        tee_get_fmspc_from_quote;
    "NestedSGX has no tokens or appraisal; use tee_verify_quote and a policy file":
        tee_verify_quote_qvt
        tee_free_verify_quote_qvt
        tee_appraise_verification_token
        tee_free_appraisal_token
        tee_authenticate_appraisal_result
        tee_authenticate_appraisal_result_ex
        tee_authenticate_policy_owner
        sgx_qae_set_enclave_load_policy;
}

//! The two SGX leaves that the crate needs, and their absence outside an enclave.

#[cfg(target_env = "sgx")]
pub use inside::*;
#[cfg(not(target_env = "sgx"))]
pub use outside::*;

#[cfg(target_env = "sgx")]
mod inside {
    use sgx_isa::{ErrorCode, Keyrequest, Report, Targetinfo};
    use zeroize::Zeroizing;

    use crate::{Error, Result};

    pub fn ereport(target: &Targetinfo, data: &[u8; 64]) -> Result<Report> {
        Ok(Report::for_target(target, data))
    }

    pub fn egetkey(request: &Keyrequest) -> Result<Zeroizing<[u8; 16]>> {
        let key = request.egetkey().map(Zeroizing::new);
        key.map_err(|code| match code {
            ErrorCode::InvalidIsvsvn => Error::NewerEnclave,
            ErrorCode::InvalidCpusvn => Error::NewerPlatform,
            other => Error::Internal(format!("EGETKEY failed with {other:?}")),
        })
    }
}

#[cfg(not(target_env = "sgx"))]
mod outside {
    use sgx_isa::{Keyrequest, Report, Targetinfo};
    use zeroize::Zeroizing;

    use crate::{Error, Result};

    pub fn ereport(_: &Targetinfo, _: &[u8; 64]) -> Result<Report> {
        Err(Error::NotInEnclave)
    }

    pub fn egetkey(_: &Keyrequest) -> Result<Zeroizing<[u8; 16]>> {
        Err(Error::NotInEnclave)
    }
}

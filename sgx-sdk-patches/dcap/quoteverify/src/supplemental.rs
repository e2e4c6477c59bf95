//! What a caller can learn about a trusted quote, in Intel's terms.

use nestedsgx_abi::quote::ReportBody;
use snp::report::{PlatformInfo, Report};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::time::Time;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const PCK_FLAG_UNDEFINED: u32 = 2;

/// Intel's `sgx_ql_qv_supplemental_t`. What has no counterpart on SEV-SNP is zero.
#[derive(Debug, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Supplemental {
    /// Major and minor.
    pub version: [u16; 2],
    padding: u32,
    /// When the first of the quote's certificates became valid.
    pub earliest_issue_date: i64,
    /// When the last did.
    pub latest_issue_date: i64,
    /// When the first expires.
    pub earliest_expiration_date: i64,
    /// The TCB level's date, the numbers of CRLs and of the TCB evaluation, and the root's ID.
    unused_collateral: [u8; 68],
    /// The first bytes of the chip's ID.
    pub pck_ppid: [u8; 16],
    /// The enclave's CPUSVN.
    pub tcb_cpusvn: [u8; 16],
    /// The PCE's SVN and ID, the types of TEE and of SGX, and the platform's instance.
    unused_platform: [u8; 28],
    dynamic_platform: u32,
    cached_keys: u32,
    /// 1 if the host runs with simultaneous multithreading.
    pub smt_enabled: u32,
    /// Intel's security advisories, and the dates and status of its quoting enclave.
    unused_advisories: [u8; 364],
}

const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(Supplemental, earliest_issue_date) == 8);
    assert!(offset_of!(Supplemental, pck_ppid) == 100);
    assert!(offset_of!(Supplemental, smt_enabled) == 168);
    assert!(size_of::<Supplemental>() == 536);
};

impl Supplemental {
    pub(crate) const VERSION: [u16; 2] = [3, 3];
    pub(crate) const SIZE: u32 = size_of::<Self>() as u32;

    /// All three arguments are parts of a verified quote.
    pub(crate) fn new(report: &Report, enclave: &ReportBody, certificates: &[u8]) -> Self {
        let (starts, ends): (Vec<_>, Vec<_>) = periods(certificates).into_iter().unzip();
        let platform = PlatformInfo::from_bits_retain(report.platform_info);
        Self {
            version: Self::VERSION,
            earliest_issue_date: starts.iter().copied().min().unwrap_or(0),
            latest_issue_date: starts.into_iter().max().unwrap_or(0),
            earliest_expiration_date: ends.into_iter().min().unwrap_or(0),
            pck_ppid: std::array::from_fn(|index| report.chip_id[index]),
            tcb_cpusvn: enclave.cpu_svn,
            dynamic_platform: PCK_FLAG_UNDEFINED,
            cached_keys: PCK_FLAG_UNDEFINED,
            smt_enabled: platform.contains(PlatformInfo::SMT).into(),
            ..Self::new_zeroed()
        }
    }
}

/// When each certificate starts and ends, in seconds since 1970.
fn periods(certificates: &[u8]) -> Vec<(i64, i64)> {
    let seconds = |time: Time| time.to_unix_duration().as_secs().cast_signed();
    let objects = nestedsgx_verifier::input::der_objects(certificates).unwrap_or_default();
    objects
        .iter()
        .filter_map(|der| Certificate::from_der(der).ok())
        .map(|certificate| *certificate.tbs_certificate().validity())
        .map(|validity| (seconds(validity.not_before), seconds(validity.not_after)))
        .collect()
}

//! The verifier's verdict, as Intel's codes.

use std::mem::offset_of;
use std::time::SystemTime;

use nestedsgx_abi::quote::Quote;
use nestedsgx_dcap::{Code, Failure};
use nestedsgx_verifier::{EnclaveRule, Hex, Reason, Refusal};
use zerocopy::FromBytes;

use crate::{Supplemental, settings};

/// The values of Intel's `sgx_ql_qv_result_t` that this library gives.
///
/// Those that programs may choose to accept, such as `OUT_OF_DATE`, are not among them. The
/// verifier stops at its first refusal, so nothing after that has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QvResult {
    /// The quote meets the policy.
    Ok = 0,
    /// A signature in it is wrong.
    InvalidSignature = 0xa004,
    /// Its intermediate certificate is revoked.
    Revoked = 0xa005,
    /// Any other failure.
    Unspecified = 0xa006,
}

impl QvResult {
    pub(crate) fn of(failure: Code) -> Self {
        match failure {
            Code::QeReportInvalidSignature | Code::ResultInvalidSignature => Self::InvalidSignature,
            Code::PckRevoked => Self::Revoked,
            _ => Self::Unspecified,
        }
    }
}

pub(crate) fn judge(buffer: &[u8], time: SystemTime) -> Result<Supplemental, Failure> {
    let (mut required, verifier) = (settings::requirements()?, settings::verifier()?);

    // The verifier would also take hex or base64, but the caller is going to read the enclave's
    // report at its offset in these very bytes.
    let bytes = without_padding(buffer);
    let (quote, certificates) =
        Quote::parse(bytes).map_err(|error| Code::QuoteFormatUnsupported.because(error))?;

    // Intel's library leaves these two to its caller. So does this one, unless the policy has them.
    let policy = &mut required.policy;
    policy.any_report_data = true;
    if policy.enclaves.is_empty() {
        policy.enclaves.push(EnclaveRule {
            mrenclave: Some(Hex(quote.body.mrenclave)),
            ..EnclaveRule::default()
        });
    }
    let claims = (verifier
        .verify_quote_with(bytes, &required, time)
        .into_result())
    .map_err(failure)?;
    Ok(Supplemental::new(&claims.report, &quote.body, certificates))
}

/// Drops the zeros with which `sgx_qe_get_quote` fills a larger buffer.
fn without_padding(buffer: &[u8]) -> &[u8] {
    let split = || {
        let (quote, _) = Quote::ref_from_prefix(buffer).ok()?;
        buffer.split_at_checked(offset_of!(Quote, aik) + quote.remaining.get() as usize)
    };
    match split() {
        Some((quote, rest)) if rest.iter().all(|&byte| byte == 0) => quote,
        _ => buffer,
    }
}

fn failure(mut refusal: Refusal) -> Failure {
    // The verifier's own hint names an option of the command.
    if refusal.reason == Reason::EmulatedRoot {
        refusal.hint =
            Some("For tests, name the emulator's ark.pem in NESTEDSGX_TRUST_ROOT.".into());
    }
    code(refusal.reason).because(refusal)
}

/// The VCEK stands for Intel's PCK, the monitor for its quoting enclave, and the SNP report for
/// that enclave's report.
fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        Malformed | TooLarge | AllZero | IntelQuote | QuoteVersion | ReportVersion
        | ReportAlgorithm | UnknownProcessor | QuoteMissing => Code::QuoteFormatUnsupported,
        InvalidPolicy | CrlMissing | NoExpectedMonitor | NoExpectedEnclave
        | NoExpectedReportData => Code::UnableToGetCollateral,
        CertificateMissing => Code::QuoteCertificationDataUnsupported,
        EmulatedRoot | UntrustedRoot => Code::RootCaUntrusted,
        CertificateSignature | CertificateProfile => Code::PckCertChainError,
        CertificateNotYetValid | CertificateExpired => Code::SgxPckCertChainExpired,
        CrlInvalid => Code::CrlUnsupportedFormat,
        CrlNotCurrent => Code::SgxCrlExpired,
        Revoked => Code::PckRevoked,
        ProductMismatch | SignerMismatch | ChipIdMasked | ChipIdMismatch | ChipNotAccepted
        | TcbMismatch => Code::TcbinfoMismatch,
        ReportSignature | AikNotBound => Code::QeReportInvalidSignature,
        QuoteSignature => Code::ResultInvalidSignature,
        DebugAllowed | MigrationAgentAllowed | SmtAllowed | AliasCheckMissing | NotResident => {
            Code::TcbConfigurationNeeded
        }
        ProductNotAccepted | TcbTooOld | MitigationMissing => Code::TcbOutOfDate,
        Vmpl | MeasurementMismatch | IdKeyMismatch | AuthorKeyMismatch | FamilyIdMismatch => {
            Code::QeidentityMismatch
        }
        GuestSvnTooOld => Code::SgxEnclaveReportIsvsvnOutOfDate,
        DebugEnclave | MrenclaveMismatch | MrsignerMismatch | IsvProdIdMismatch | IsvSvnTooOld
        | KssMismatch => Code::InvalidReport,
        ReportDataMismatch | KeyNotBound => Code::ReportDataMismatch,
        // No quote is refused for these, which are about the evidence of a boot or of a log.
        NonceMismatch | NoTpm | TpmMismatch | PcrMismatch | EventLogMismatch | NoExpectedBoot
        | UnexpectedBootPath | KernelMismatch | InitrdMismatch | CommandLineMismatch
        | Pcr1Mismatch | NoLog | LogKeyMismatch | LogMismatch | LogIncomplete | NotLocked
        | LockViolated => Code::InvalidReport,
        _ => Code::ErrorUnexpected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_has_a_code_of_failure() {
        for &reason in Reason::ALL {
            let unfit = [Code::Success, Code::ErrorUnexpected];
            assert!(!unfit.contains(&code(reason)), "{reason:?}");
        }
    }
}

//! Refusals, which say which check failed and at which link in the chain of trust.

use std::collections::BTreeSet;
use std::fmt;

/// The most characters in a message or a value. They can quote the input, which may be any file.
const MAX_TEXT: usize = 600;
/// The most values that a refusal lists as acceptable.
const MAX_ALTERNATIVES: usize = 3;

/// Declares an enum whose variants have stable names.
macro_rules! named {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// All variants, in the order of their declaration.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The variant's name in JSON and in messages. It is stable across releases.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)*
                }
            }
        }
    };
}

named! {
    /// A link in the chain of trust.
    Link {
        /// A file or an argument that could not be parsed.
        Input = "input",
        /// AMD's root key (ARK), or a root that the caller added.
        Root = "root",
        /// The intermediate certificate, which is the ASK above a VCEK and the ASVK above a VLEK.
        Intermediate = "intermediate",
        /// The certificate of the key that signs the SNP report: a VCEK or a VLEK.
        Leaf = "leaf",
        /// The root's certificate revocation list.
        Crl = "crl",
        /// The SNP report, and the platform that it describes.
        Report = "report",
        /// The monitor's image and its owner.
        Monitor = "monitor",
        /// The quote, and the monitor's attestation identity key (AIK) that signs it.
        Quote = "quote",
        /// The enclave's report.
        Enclave = "enclave",
        /// The vTPM's quote of its PCRs, and the event log.
        Tpm = "tpm",
        /// What the guest has booted.
        Boot = "boot",
        /// The protected log's head and records.
        Log = "log",
    }
}

named! {
    /// The check that failed.
    Reason {
        /// The input is damaged, or of another kind.
        Malformed = "malformed",
        /// The input is above the size limit.
        TooLarge = "too_large",
        /// The input holds only zeros, as after a failed request.
        AllZero = "all_zero",
        /// The policy file is not valid TOML, or has an unknown key or an invalid value.
        InvalidPolicy = "invalid_policy",
        /// The input is an Intel DCAP quote, and not evidence from SEV-SNP.
        IntelQuote = "intel_quote",
        /// The quote's format has an unknown version.
        QuoteVersion = "quote_version",
        /// The report's version is outside the accepted range.
        ReportVersion = "report_version",
        /// The report is unsigned, or signed in an unknown way.
        ReportAlgorithm = "report_algorithm",
        /// The report names a processor that this verifier does not know.
        UnknownProcessor = "unknown_processor",
        /// A certificate of the chain was not supplied.
        CertificateMissing = "certificate_missing",
        /// The chain is the emulator's, and its root is not trusted.
        EmulatedRoot = "emulated_root",
        /// No trusted root signed the chain.
        UntrustedRoot = "untrusted_root",
        /// The intermediate did not sign the leaf.
        CertificateSignature = "certificate_signature",
        /// A certificate does not follow AMD's profile: an extension is missing or invalid, or is
        /// critical and unknown.
        CertificateProfile = "certificate_profile",
        /// A certificate is not valid yet.
        CertificateNotYetValid = "certificate_not_yet_valid",
        /// A certificate has expired.
        CertificateExpired = "certificate_expired",
        /// A CRL is required or some were given, but none is from the chain's root.
        CrlMissing = "crl_missing",
        /// The root did not sign the CRL, or the CRL has a critical extension.
        CrlInvalid = "crl_invalid",
        /// The CRL does not cover the time of the check.
        CrlNotCurrent = "crl_not_current",
        /// The intermediate is revoked.
        Revoked = "revoked",
        /// The chain is for another processor generation than the report.
        ProductMismatch = "product_mismatch",
        /// The certificate is a VCEK and the report says that a VLEK signed it, or the reverse.
        SignerMismatch = "signer_mismatch",
        /// The host has replaced the report's chip ID with zeros, and the policy does not allow
        /// that.
        ChipIdMasked = "chip_id_masked",
        /// The VCEK belongs to a different chip than the report.
        ChipIdMismatch = "chip_id_mismatch",
        /// The leaf is for a different TCB version than the report's reported TCB.
        TcbMismatch = "tcb_mismatch",
        /// The leaf did not sign the report.
        ReportSignature = "report_signature",
        /// The report is not from the expected VMPL, which for a quote is VMPL0.
        Vmpl = "vmpl_mismatch",
        /// The host can debug the VM.
        DebugAllowed = "debug_allowed",
        /// A migration agent can export the VM.
        MigrationAgentAllowed = "migration_agent_allowed",
        /// The VM may run with simultaneous multithreading.
        SmtAllowed = "smt_allowed",
        /// The firmware has not ruled out aliased memory.
        AliasCheckMissing = "alias_check_missing",
        /// The policy has minimums, but none for this processor generation.
        ProductNotAccepted = "product_not_accepted",
        /// A TCB component is below its minimum.
        TcbTooOld = "tcb_too_old",
        /// A required mitigation is not in force.
        MitigationMissing = "mitigation_missing",
        /// The SNP report does not vouch for the quote's AIK.
        AikNotBound = "aik_not_bound",
        /// The AIK did not sign the quote.
        QuoteSignature = "quote_signature",
        /// The policy does not say which monitor to expect.
        NoExpectedMonitor = "no_expected_monitor",
        /// The launch measurement is not one that the policy names.
        MeasurementMismatch = "measurement_mismatch",
        /// The image's ID key is not the one that the policy names.
        IdKeyMismatch = "id_key_mismatch",
        /// The image's author key is not the one that the policy names.
        AuthorKeyMismatch = "author_key_mismatch",
        /// The image's family ID is not one that the policy names.
        FamilyIdMismatch = "family_id_mismatch",
        /// The image's guest SVN is below the minimum.
        GuestSvnTooOld = "guest_svn_too_old",
        /// The enclave has the DEBUG attribute, so the guest can read and change it.
        DebugEnclave = "debug_enclave",
        /// The policy does not say which enclave to expect.
        NoExpectedEnclave = "no_expected_enclave",
        /// The enclave's measurement (MRENCLAVE) is not one that the policy names.
        MrenclaveMismatch = "mrenclave_mismatch",
        /// The enclave's signer (MRSIGNER) is not one that the policy names.
        MrsignerMismatch = "mrsigner_mismatch",
        /// The enclave's product ID (ISVPRODID) is not one that the policy names.
        IsvProdIdMismatch = "isv_prod_id_mismatch",
        /// The enclave's ISVSVN is below the minimum.
        IsvSvnTooOld = "isv_svn_too_old",
        /// The enclave's ISVFAMILYID, ISVEXTPRODID or CONFIGID differs from the policy's, or its
        /// CONFIGSVN is below the minimum.
        KssMismatch = "kss_mismatch",
        /// The policy neither gives report data nor waives it.
        NoExpectedReportData = "no_expected_report_data",
        /// The enclave's report data is not what the policy expects, or a report on the monitor's
        /// services was made for a different nonce or manifest.
        ReportDataMismatch = "report_data_mismatch",
        /// The policy asks for a resident launch, and the quote is from an ordinary one.
        NotResident = "not_resident",
        /// The policy pins chips, and the report is from another or hides its chip ID.
        ChipNotAccepted = "chip_not_accepted",
        /// A TLS server's certificate holds no quote.
        QuoteMissing = "quote_missing",
        /// The quote in a TLS server's certificate does not vouch for the certificate's key.
        KeyNotBound = "key_not_bound",
        /// The evidence of a boot was made for another nonce.
        NonceMismatch = "nonce_mismatch",
        /// The monitor's manifest has no TPM.
        NoTpm = "no_tpm",
        /// The TPM in the monitor's manifest did not sign the quote of the PCRs.
        TpmMismatch = "tpm_mismatch",
        /// The TPM's quote is not of the PCRs in the evidence.
        PcrMismatch = "pcr_mismatch",
        /// The event log does not replay to the quoted PCRs.
        EventLogMismatch = "event_log_mismatch",
        /// The policy does not say which boot to expect.
        NoExpectedBoot = "no_expected_boot",
        /// The firmware has run something other than one kernel that QEMU passed to it.
        UnexpectedBootPath = "unexpected_boot_path",
        /// The kernel is not one that the policy names.
        KernelMismatch = "kernel_mismatch",
        /// The initrd is not one that the policy names for that kernel.
        InitrdMismatch = "initrd_mismatch",
        /// The command line is not one that the policy names for that kernel and initrd.
        CommandLineMismatch = "command_line_mismatch",
        /// PCR 1, which covers the host's ACPI tables, is not what the policy names.
        Pcr1Mismatch = "pcr1_mismatch",
        /// The guest has not started its protected log.
        NoLog = "no_log",
        /// The log was started for, or stored by, a collector with another key.
        LogKeyMismatch = "log_key_mismatch",
        /// The log's records are edited or out of order.
        LogMismatch = "log_mismatch",
        /// Records of the log are missing.
        LogIncomplete = "log_incomplete",
        /// The policy asks for a locked kernel, and the guest has not locked it.
        NotLocked = "not_locked",
        /// The policy asks for a locked kernel, and that kernel has tried to break its lock.
        LockViolated = "lock_violated",
    }
}

impl Reason {
    /// Whether the input could not be parsed, so that the evidence itself was never checked.
    pub fn is_unreadable(self) -> bool {
        matches!(
            self,
            Self::Malformed | Self::TooLarge | Self::AllZero | Self::InvalidPolicy
        )
    }
}

/// The two sides of a failed comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// What the policy or the rest of the evidence calls for.
    pub expected: String,
    /// What the failing link holds.
    pub found: String,
}

/// Describes the first check that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Which check failed. Programs should match on this, and not on `message`.
    pub reason: Reason,
    /// The link in the chain of trust at which the check failed.
    pub link: Link,
    /// A description of the failure for people. Its wording can change between releases.
    pub message: String,
    /// The expected and the actual value, if the check compares two values.
    pub mismatch: Option<Box<Mismatch>>,
    /// Advice for the user, such as where to download a missing certificate.
    pub hint: Option<String>,
}

impl Refusal {
    pub(crate) fn new(reason: Reason, link: Link, message: impl ToString) -> Self {
        Self {
            reason,
            link,
            message: presentable(message),
            mismatch: None,
            hint: None,
        }
    }

    /// Makes a refusal with [`Reason::Malformed`], for input that cannot be parsed.
    pub fn malformed(message: impl ToString) -> Self {
        Self::new(Reason::Malformed, Link::Input, message)
    }

    pub(crate) fn values(self, expected: impl ToString, found: impl ToString) -> Self {
        let mismatch = Mismatch {
            expected: presentable(expected),
            found: presentable(found),
        };
        Self {
            mismatch: Some(Box::new(mismatch)),
            ..self
        }
    }

    pub(crate) fn hint(self, hint: impl ToString) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }
}

/// Drops the middle of a long text, and escapes what could drive a terminal.
fn presentable(text: impl ToString) -> String {
    let mut characters: Vec<_> = text.to_string().chars().collect();
    if characters.len() > MAX_TEXT {
        characters.splice(MAX_TEXT / 2..characters.len() - MAX_TEXT / 2, ['…']);
    }
    let escape = |c: char| match c.is_control() {
        true => c.escape_debug().to_string(),
        false => c.to_string(),
    };
    characters.into_iter().map(escape).collect()
}

/// Lists the first few different values, and counts the rest.
pub(crate) fn alternatives(values: impl IntoIterator<Item: ToString>) -> String {
    let mut seen = BTreeSet::new();
    let values = values.into_iter().map(|value| value.to_string());
    let mut values: Vec<_> = values.filter(|value| seen.insert(value.clone())).collect();
    if values.len() > MAX_ALTERNATIVES + 1 {
        let more = values.split_off(MAX_ALTERNATIVES).len();
        values.push(format!("one of {more} more"));
    }
    values.join(" or ")
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} [{}]",
            self.link.code(),
            self.message,
            self.reason.code()
        )?;
        if let Some(mismatch) = &self.mismatch {
            write!(
                f,
                "\n  expected: {}\n  found:    {}",
                mismatch.expected, mismatch.found
            )?;
        }
        match &self.hint {
            Some(hint) => write!(f, "\n  {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Refusal {}

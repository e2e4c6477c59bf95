//! Why evidence is not trusted.

use std::fmt;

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
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in JSON and in messages, which no release changes.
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
        /// A file or an argument, before it is understood.
        Input = "input",
        /// The ARK.
        Root = "root",
        /// The ASK or ASVK.
        Intermediate = "intermediate",
        /// The VCEK or VLEK.
        Leaf = "leaf",
        /// The ARK's revocation list.
        Crl = "crl",
        /// The SNP report, and the platform that it describes.
        Report = "report",
        /// The monitor's image and its owner.
        Monitor = "monitor",
        /// The quote, and the AIK that signs it.
        Quote = "quote",
        /// The enclave's report.
        Enclave = "enclave",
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
        /// The policy cannot be read.
        InvalidPolicy = "invalid_policy",
        /// The quote is Intel's.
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
        /// A certificate is not in AMD's profile.
        CertificateProfile = "certificate_profile",
        /// A certificate is not valid yet.
        CertificateNotYetValid = "certificate_not_yet_valid",
        /// A certificate has expired.
        CertificateExpired = "certificate_expired",
        /// The policy requires a CRL, or the CRLs given are another root's.
        CrlMissing = "crl_missing",
        /// The root did not sign the CRL, or its meaning is unknown.
        CrlInvalid = "crl_invalid",
        /// The CRL does not cover the time of the check.
        CrlNotCurrent = "crl_not_current",
        /// The intermediate is revoked.
        Revoked = "revoked",
        /// The chain is for another processor generation than the report.
        ProductMismatch = "product_mismatch",
        /// A VCEK was given for a VLEK's report, or the reverse.
        SignerMismatch = "signer_mismatch",
        /// The host hides the chip ID.
        ChipIdMasked = "chip_id_masked",
        /// The VCEK is another chip's.
        ChipIdMismatch = "chip_id_mismatch",
        /// The leaf is for another TCB.
        TcbMismatch = "tcb_mismatch",
        /// The leaf did not sign the report.
        ReportSignature = "report_signature",
        /// The report is from another privilege level.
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
        /// Another image was launched.
        MeasurementMismatch = "measurement_mismatch",
        /// The image's ID key is not the one that the policy names.
        IdKeyMismatch = "id_key_mismatch",
        /// The image's author key is not the one that the policy names.
        AuthorKeyMismatch = "author_key_mismatch",
        /// The image is of another family.
        FamilyIdMismatch = "family_id_mismatch",
        /// The image's guest SVN is below the minimum.
        GuestSvnTooOld = "guest_svn_too_old",
        /// The guest can debug the enclave.
        DebugEnclave = "debug_enclave",
        /// The policy does not say which enclave to expect.
        NoExpectedEnclave = "no_expected_enclave",
        /// The enclave has another measurement.
        MrenclaveMismatch = "mrenclave_mismatch",
        /// The enclave has another signer.
        MrsignerMismatch = "mrsigner_mismatch",
        /// The enclave is another product.
        IsvProdIdMismatch = "isv_prod_id_mismatch",
        /// The enclave's ISVSVN is below the minimum.
        IsvSvnTooOld = "isv_svn_too_old",
        /// The enclave has another KSS identity, or an older CONFIGSVN.
        KssMismatch = "kss_mismatch",
        /// The policy neither gives report data nor waives it.
        NoExpectedReportData = "no_expected_report_data",
        /// The enclave reported other data, or the monitor another nonce or manifest.
        ReportDataMismatch = "report_data_mismatch",
    }
}

impl Reason {
    /// Whether the input could not be read, so that nothing was judged.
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

/// The first check that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Which check it was.
    pub reason: Reason,
    /// Where in the chain.
    pub link: Link,
    /// The same for people. Its wording can change.
    pub message: String,
    /// Both values, if the check compares two.
    pub mismatch: Option<Box<Mismatch>>,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Refusal {
    pub(crate) fn new(reason: Reason, link: Link, message: impl ToString) -> Self {
        Self {
            reason,
            link,
            message: message.to_string(),
            mismatch: None,
            hint: None,
        }
    }

    /// Input that cannot be read.
    pub fn malformed(message: impl ToString) -> Self {
        Self::new(Reason::Malformed, Link::Input, message)
    }

    pub(crate) fn values(self, expected: impl ToString, found: impl ToString) -> Self {
        let mismatch = Mismatch {
            expected: expected.to_string(),
            found: found.to_string(),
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

//! The [`Verdict`], and the [`Claims`] in it.

use nestedsgx_abi::quote::ReportBody;
use snp::report::Report;
use snp::tcb::Product;

use crate::{Boot, Name, Reason, Refusal, Service};

/// What the evidence says, and how it was checked. Trust it only in a [`Verdict::Trusted`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claims {
    /// The SNP report, which describes the platform and the image that the VM was launched from.
    pub report: Report,
    /// The enclave's report, if the evidence is a quote.
    pub enclave: Option<ReportBody>,
    /// The services that the monitor vouches for, if the evidence has a services manifest.
    pub services: Option<Vec<Service>>,
    /// The processor generation that the certificates name. It is `None` until the chain and the
    /// report's signature have been verified.
    pub product: Option<Product>,
    /// Whether the chain's root is the emulator's, or any other that is not AMD's. Such evidence
    /// says nothing about real hardware.
    pub emulated: bool,
    /// Whether a current CRL showed that the chain's intermediate is not revoked.
    pub revocation_checked: bool,
    /// Whether the firmware met a minimum TCB of the policy. If not, it may have known flaws.
    pub minimum_tcb_checked: bool,
    /// The SHA-256 of the key that the enclave vouches for, if the evidence is a certificate.
    pub key_digest: Option<[u8; 32]>,
    /// The name that the policy gives the monitor, if any.
    pub monitor_name: Option<Name>,
    /// The name that the policy gives the enclave, if any.
    pub enclave_name: Option<Name>,
    /// How the guest has booted, if the evidence is of a boot and is trusted.
    pub boot: Option<Boot>,
}

/// The outcome of all checks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Every check passed.
    Trusted(Claims),
    /// A check failed, so the evidence must not be trusted.
    Refused {
        /// The first check that failed.
        refusal: Refusal,
        /// What the evidence claims, if it could be parsed. Use this only for display.
        unverified: Option<Claims>,
    },
}

impl Verdict {
    /// Returns the claims of a trusted verdict, or the refusal of any other.
    pub fn into_result(self) -> Result<Claims, Refusal> {
        match self {
            Self::Trusted(claims) => Ok(claims),
            Self::Refused { refusal, .. } => Err(refusal),
        }
    }

    pub(crate) fn reach(
        report: Report,
        enclave: Option<ReportBody>,
        checks: impl FnOnce(&mut Claims) -> Result<(), Refusal>,
    ) -> Self {
        let mut claims = Claims {
            report,
            enclave,
            services: None,
            product: None,
            emulated: false,
            revocation_checked: false,
            minimum_tcb_checked: false,
            key_digest: None,
            monitor_name: None,
            enclave_name: None,
            boot: None,
        };
        match checks(&mut claims) {
            Ok(()) => Self::Trusted(claims),
            Err(refusal) => {
                claims.emulated |= refusal.reason == Reason::EmulatedRoot;
                Self::Refused {
                    refusal,
                    unverified: Some(claims),
                }
            }
        }
    }
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        Self::Refused {
            refusal,
            unverified: None,
        }
    }
}

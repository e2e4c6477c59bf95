//! Verifies NestedSGX quotes and AMD SEV-SNP attestation reports for a relying party.
//!
//! A quote shows which SGX enclave made it, under which monitor, on which processor. A [`Verifier`]
//! gives one [`Verdict`] on the whole chain of trust:
//!
//! 1. AMD's root key (ARK) signs an intermediate certificate, called the ASK or the ASVK.
//! 2. The intermediate signs a leaf certificate. The leaf is a chip's versioned chip endorsement
//!    key (VCEK) or a cloud provider's versioned loaded endorsement key (VLEK). It is for one
//!    version of the trusted computing base (TCB), which is the platform's firmware and microcode.
//! 3. The leaf signs an SNP report, which names the monitor's image and its attestation identity
//!    key (AIK). The report must be from the monitor's virtual machine privilege level, VMPL0.
//! 4. The AIK signs the enclave's report.
//!
//! The [`Requirements`] of a policy file say which monitors, enclaves and security version numbers
//! (SVNs) to accept. AMD's certificate revocation lists (CRLs) are checked if the caller supplies
//! them.
//!
//! With the feature `boot`, it also verifies which kernel a guest with the monitor's TPM has booted.
//! With the feature `log`, it verifies the records of a guest's protected log, and with `lock` it
//! reads the status of the kernel lock.
//!
//! The crate needs no SNP hardware, driver, network or clock, so an enclave can use it too.
//! `docs/reference/verifier.md` lists the checks and the reason codes.
//!
//! ```
//! use std::time::SystemTime;
//! use nestedsgx_verifier::{Refusal, ReportData, Requirements, Verifier};
//!
//! /// Checks that the enclave which `policy` names holds the key with this digest.
//! fn check(quote: &[u8], policy: &str, key_digest: &[u8; 32]) -> Result<(), Refusal> {
//!     let mut required = Requirements::from_toml(policy.as_bytes())?;
//!     required.policy.report_data = Some(ReportData::new(key_digest)?);
//!     let verdict = Verifier::new().verify_quote_with(quote, &required, SystemTime::now());
//!     println!("enclave version {}", verdict.into_result()?.enclave.unwrap().isv_svn);
//!     Ok(())
//! }
//! ```

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod attested;
#[cfg(feature = "boot")]
pub mod boot;
mod boot_rule;
mod chain;
mod crl;
mod endorsement;
mod identity;
pub mod input;
pub mod json;
pub mod kds;
#[cfg(feature = "lock")]
pub mod lock;
#[cfg(feature = "log")]
pub mod log;
mod platform;
mod policy;
mod policy_file;
mod refusal;
pub mod request;
mod requirements;
mod roots;
mod services;
mod values;
mod verdict;
mod verifier;
mod x509;

pub use attested::AttestedKey;
pub use boot_rule::{Boot, BootRule, CommandLine};
pub use endorsement::possible_products;
pub use policy::{EnclaveRule, Minimum, Minimums, MonitorRule, PlatformPolicy, Policy};
pub use refusal::{Link, Mismatch, Reason, Refusal};
pub use requirements::Requirements;
pub use services::{Nonce, Service};
pub use snp::report::Report;
pub use values::{ChipId, FamilyId, Hex, Name, ReportData};
pub use verdict::{Claims, Verdict};
pub use verifier::{Offered, Verifier};
pub use x509::Certificate;

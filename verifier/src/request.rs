//! A whole verification as one call on bytes, which is what the bindings for other languages make.

use std::time::SystemTime;

use crate::{Refusal, ReportData, Requirements, Verdict, Verifier};

/// What the evidence of a [`Request`] is. It is never guessed, so that a peer cannot choose the checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A quote, for [`Verifier::verify_quote_with`].
    Quote,
    /// An attested TLS server's certificate, for [`Verifier::verify_certificate`].
    Certificate,
    /// A bare SNP report from VMPL0, for [`Verifier::verify_report_with`].
    Report,
}

/// What goes with the evidence and the policy. Each list holds the contents of files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The expected report data, in place of any that the policy gives.
    pub report_data: Option<Vec<u8>>,
    /// For [`Verifier::trust_root`].
    pub trust_roots: Vec<Vec<u8>>,
    /// For [`Verifier::offer`].
    pub certificates: Vec<Vec<u8>>,
    /// For [`Verifier::add_crl`].
    pub crls: Vec<Vec<u8>>,
}

impl Request {
    /// Verifies `evidence` under the TOML `policy`. Input that cannot be read gives a refusal too.
    pub fn verify(&self, kind: Kind, evidence: &[u8], policy: &[u8], at: SystemTime) -> Verdict {
        match (self.verifier(), self.requirements(kind, policy)) {
            (Err(refusal), _) | (_, Err(refusal)) => refusal.into(),
            (Ok(verifier), Ok(required)) => match kind {
                Kind::Quote => verifier.verify_quote_with(evidence, &required, at),
                Kind::Certificate => verifier.verify_certificate(evidence, &required, at),
                Kind::Report => verifier.verify_report_with(evidence, 0, &required, at),
            },
        }
    }

    fn verifier(&self) -> Result<Verifier, Refusal> {
        let mut verifier = Verifier::new();
        each("trust_roots", &self.trust_roots, |it| {
            verifier.trust_root(it)
        })?;
        each("certificates", &self.certificates, |it| verifier.offer(it))?;
        each("crls", &self.crls, |it| verifier.add_crl(it))?;
        Ok(verifier)
    }

    fn requirements(&self, kind: Kind, policy: &[u8]) -> Result<Requirements, Refusal> {
        let mut required = Requirements::from_toml(policy)?;
        if let Some(bytes) = &self.report_data {
            required.policy.report_data = Some(ReportData::new(bytes)?);
        }
        if kind == Kind::Report {
            required.check_is_for_reports()?;
        }
        Ok(required)
    }
}

/// Adds each file of a list. A refusal says which.
fn each<T>(
    list: &str,
    files: &[Vec<u8>],
    mut add: impl FnMut(&[u8]) -> Result<T, Refusal>,
) -> Result<(), Refusal> {
    files.iter().enumerate().try_for_each(|(index, file)| {
        add(file).map(drop).map_err(|refusal| Refusal {
            message: format!("{list}[{index}]: {}", refusal.message),
            ..refusal
        })
    })
}

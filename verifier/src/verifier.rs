//! The [`Verifier`], which runs the checks in order and gives a [`Verdict`].

use std::collections::BTreeSet;
use std::time::SystemTime;

use nestedsgx_abi::quote::{Quote, aik_report_data};
use p384::ecdsa::VerifyingKey;
use snp::report::Report;
use snp::tcb::Product;

use crate::chain::{Candidates, Path};
use crate::crl::{Crl, Lists};
use crate::endorsement::is_signed;
use crate::input::{self, Bundle};
use crate::roots::Root;
use crate::services::{self, Nonce};
use crate::x509::{Certificate, Moment, Signed};
use crate::{
    AttestedKey, Claims, Hex, Link, PlatformPolicy, Policy, Reason, Refusal, ReportData,
    Requirements, Verdict, identity, platform,
};

/// Verifies quotes and reports against a set of trusted roots, certificates and revocation lists.
///
/// A `file` argument is the contents of a file, in any form that [`input`] reads. An `at` argument
/// is the time at which the certificates and revocation lists must be valid.
#[derive(Clone, Debug)]
pub struct Verifier {
    roots: Vec<Root>,
    certificates: Vec<Certificate>,
    /// What tells each of the `certificates` from all others.
    known: BTreeSet<Signed>,
    crls: Vec<Crl>,
    offered_crls: Vec<Crl>,
}

/// What [`Verifier::offer`] has found in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offered {
    /// The number of certificates and revocation lists.
    pub count: usize,
    /// What is wrong with the first thing that was left out. It may have been a revocation list.
    pub skipped: Option<Refusal>,
}

impl Default for Verifier {
    fn default() -> Self {
        Self::new()
    }
}

impl Verifier {
    /// Makes a verifier that trusts AMD's roots for Milan, Genoa and Turin.
    pub fn new() -> Self {
        Self {
            roots: Root::amd(),
            certificates: Vec::new(),
            known: BTreeSet::new(),
            crls: Vec::new(),
            offered_crls: Vec::new(),
        }
    }

    /// Also trusts the self-signed certificates in a file, such as the emulator's root. Verdicts
    /// under such a root have [`Claims::emulated`] set.
    pub fn trust_root(&mut self, file: &[u8]) -> Result<(), Refusal> {
        let certificates = input::certificates(file)?;
        let roots = certificates
            .iter()
            .filter(|certificate| certificate.link() == Link::Root);
        let roots = roots
            .map(Root::from_certificate)
            .collect::<Result<Vec<_>, _>>()?;
        if roots.is_empty() {
            return Err(Refusal::malformed("the file holds no self-signed root"));
        }
        // AMD's roots stay first in the list and so match first. Adding a copy of one therefore
        // does not mark its verdicts as emulated.
        self.roots.extend(roots);
        Ok(())
    }

    /// Adds leaves and intermediates from which to build chains. A root in the file does not become
    /// trusted.
    pub fn add_certificates(&mut self, file: &[u8]) -> Result<(), Refusal> {
        let certificates = input::certificates(file)?;
        if certificates.is_empty() {
            return Err(Refusal::malformed("the file holds no certificate"));
        }
        self.keep(certificates);
        Ok(())
    }

    /// Keeps each certificate once, so that a caller may add the same file for every request.
    fn keep(&mut self, mut certificates: Vec<Certificate>) {
        certificates.retain(|certificate| self.known.insert(certificate.signed.clone()));
        self.certificates.extend(certificates);
    }

    /// Adds revocation lists. Once any has been added, every chain needs a current list from its
    /// root.
    pub fn add_crl(&mut self, file: &[u8]) -> Result<(), Refusal> {
        let Bundle { crls, damage, .. } = Bundle::read_strictly(file)?;
        damage.map_or(Ok(()), Err)?;
        if crls.is_empty() {
            return Err(Refusal::malformed("the file holds no CRL"));
        }
        self.crls.extend(crls);
        Ok(())
    }

    /// Adds whatever certificates and revocation lists a file holds, which may be none. Such a list
    /// counts if the chain's root has signed it, but unlike one from [`Self::add_crl`], it does not make
    /// a current list necessary. Other or damaged objects are an error only if there is nothing else.
    pub fn offer(&mut self, file: &[u8]) -> Result<Offered, Refusal> {
        let bundle = Bundle::read(file)?;
        let count = bundle.certificates.len() + bundle.crls.len();
        self.keep(bundle.certificates);
        self.offered_crls.extend(bundle.crls);
        match bundle.foreign.or(bundle.damage) {
            Some(refusal) if count == 0 => Err(refusal),
            skipped => Ok(Offered { count, skipped }),
        }
    }

    /// [`Self::verify_report_with`] for a caller that requires nothing beyond `policy`.
    pub fn verify_report(
        &self,
        file: &[u8],
        vmpl: u32,
        policy: &PlatformPolicy,
        at: SystemTime,
    ) -> Verdict {
        self.verify_report_with(file, vmpl, &policy.clone().into(), at)
    }

    /// Verifies that `file` is a genuine SNP report from `vmpl`, on a platform and a chip that are
    /// as `required`. Certificates that the file holds are used too.
    ///
    /// A trusted verdict does not say which software made the report. The caller must still compare
    /// the measurement, the ID key and the report data, whatever `required` says of them.
    pub fn verify_report_with(
        &self,
        file: &[u8],
        vmpl: u32,
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        self.judge_report(file, vmpl, required, at, |_| Ok(()))
    }

    /// [`Self::verify_service_report_with`] for a caller that requires nothing beyond `policy`.
    pub fn verify_service_report(
        &self,
        file: &[u8],
        nonce: &Nonce,
        manifest: &[u8],
        policy: &PlatformPolicy,
        at: SystemTime,
    ) -> Verdict {
        self.verify_service_report_with(file, nonce, manifest, &policy.clone().into(), at)
    }

    /// Verifies that `file` is a genuine report that a monitor made for `nonce` and `manifest`
    /// through the SVSM attestation protocol. `manifest` must be raw bytes, and not hex or base64.
    ///
    /// As with [`Self::verify_report_with`], the caller must still compare the measurement and the
    /// ID key, to know which monitor made the report.
    pub fn verify_service_report_with(
        &self,
        file: &[u8],
        nonce: &Nonce,
        manifest: &[u8],
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        // The report must be from VMPL0, because Linux can put any hash into a report for its own
        // VMPL.
        self.judge_report(file, 0, required, at, |claims| {
            services::check(&claims.report, nonce, manifest)?;
            claims.services = services::list(manifest);
            Ok(())
        })
    }

    /// [`Self::verify_quote_with`] for a caller that requires nothing beyond `policy`.
    pub fn verify_quote(&self, file: &[u8], policy: &Policy, at: SystemTime) -> Verdict {
        self.verify_quote_with(file, &policy.clone().into(), at)
    }

    /// Verifies that `file` is a genuine quote, and that its platform, monitor, enclave and report
    /// data are all as `required`.
    pub fn verify_quote_with(
        &self,
        file: &[u8],
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        self.judge_quote(file, None, required, at)
    }

    /// Verifies that `file` is the X.509 certificate of a key which an enclave has vouched for, and
    /// that this enclave is as `required`. The policy need not give report data, as the key does.
    ///
    /// Only the key is vouched for, and not the certificate's names or dates. Anyone can copy a
    /// certificate, so take it from a finished TLS handshake, in which the peer has used the key.
    pub fn verify_certificate(
        &self,
        file: &[u8],
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        match AttestedKey::read(file) {
            Ok(key) => self.judge_quote(&key.quote, Some(key.binding), required, at),
            Err(refusal) => refusal.into(),
        }
    }

    /// Verifies that `file` is genuine [evidence of a boot](crate::boot::Evidence) for `nonce`, and
    /// that its platform, monitor, kernel, initrd and command line are all as `required`.
    #[cfg(feature = "boot")]
    pub fn verify_boot(
        &self,
        file: &[u8],
        nonce: &Nonce,
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        let evidence = match (required.check_is_for_boots())
            .and_then(|()| crate::boot::Evidence::parse(file))
        {
            Ok(evidence) => evidence,
            Err(refusal) => return refusal.into(),
        };
        self.judge_report(file, 0, required, at, |claims| {
            crate::boot::check(&evidence, nonce, required, claims)
        })
    }

    /// Verifies that `file` is genuine [evidence of a log's head](crate::log::Evidence) for `nonce`,
    /// that its platform and monitor are as `required`, and that only `collector` can release the
    /// log's records. [`log::head`](crate::log::head) finds the head in the claims.
    #[cfg(feature = "log")]
    pub fn verify_log_head(
        &self,
        file: &[u8],
        nonce: &Nonce,
        collector: &VerifyingKey,
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        let evidence =
            match (required.check_is_for_logs()).and_then(|()| crate::log::Evidence::parse(file)) {
                Ok(evidence) => evidence,
                Err(refusal) => return refusal.into(),
            };
        // A collector stores only these fields, so no other key of the file may supply the report.
        let file = evidence.to_json().to_string();
        self.judge_report(file.as_bytes(), 0, required, at, |claims| {
            crate::log::check(&evidence, nonce, collector, required, claims)
        })
    }

    fn judge_report(
        &self,
        file: &[u8],
        vmpl: u32,
        required: &Requirements,
        at: SystemTime,
        more: impl FnOnce(&mut Claims) -> Result<(), Refusal>,
    ) -> Verdict {
        let report = match input::report(file) {
            Ok(report) => report,
            Err(refusal) => return refusal.into(),
        };
        // Damaged certificates beside the report matter only if no others complete the chain.
        let mut verifier = self.clone();
        let damage = verifier.offer(file).err();
        // A root among them could never become trusted, so it is not worth a refusal either.
        let beside = verifier.certificates.split_off(self.certificates.len());
        (verifier.certificates).extend(beside.into_iter().filter(|it| it.link() != Link::Root));
        Verdict::reach(report, None, |claims| {
            let result = verifier.check_report(claims, &[], vmpl, required, at.into());
            result.map_err(|refusal| match damage {
                Some(damage) if refusal.reason == Reason::CertificateMissing => Refusal {
                    message: format!("the certificates beside the report: {}", damage.message),
                    ..damage
                },
                _ => refusal,
            })?;
            more(claims)
        })
    }

    /// `binding` is the report data that a certificate's key calls for.
    fn judge_quote(
        &self,
        file: &[u8],
        binding: Option<ReportData>,
        required: &Requirements,
        at: SystemTime,
    ) -> Verdict {
        let (quote, embedded) =
            match (required.check_is_for_quotes()).and_then(|()| input::quote(file)) {
                Ok(parts) => parts,
                Err(refusal) => return refusal.into(),
            };
        let (policy, body) = (&required.policy, &quote.body);
        let report = zerocopy::transmute!(quote.snp_report);
        Verdict::reach(report, Some(body.clone()), |claims| {
            // The report must be from VMPL0, whatever the policy says. Linux can get reports for
            // its own VMPL with the monitor's measurement and any data, such as the digest of a key
            // of its own.
            self.check_report(claims, &embedded, 0, required, at.into())?;
            check_aik(&quote, &claims.report)?;
            identity::check_monitor(&claims.report, &policy.monitors)?;
            required.check_mode(body)?;
            identity::check_enclave(body, policy)?;
            identity::check_report_data(body, policy, binding)?;
            claims.key_digest = binding.and_then(|it| it.0.first_chunk().copied());
            claims.monitor_name = identity::monitor_name(&claims.report, &required.monitor_names);
            claims.enclave_name = identity::enclave_name(body, &required.enclave_names);
            Ok(())
        })
    }

    fn check_report(
        &self,
        claims: &mut Claims,
        embedded: &[Certificate],
        vmpl: u32,
        required: &Requirements,
        at: Moment,
    ) -> Result<(), Refusal> {
        let policy = &required.policy.platform;
        platform::check_format(&claims.report, policy)?;
        let candidates = Candidates::new(embedded, &self.certificates, &self.roots)?;
        let lists = Lists::new(&self.crls, &self.offered_crls, &self.roots, policy);
        // Several paths can match, since AMD's key distribution service issues a new certificate
        // for every download. One may have expired while another is valid.
        let leaves = candidates.leaves(&claims.report)?;
        let product = first_success(claims, leaves, |claims, leaf| {
            first_success(claims, candidates.paths(leaf)?, |claims, path| {
                check_path(claims, &path, &lists, policy, at)
            })
        })?;
        platform::check(&claims.report, product, vmpl, policy)?;
        claims.minimum_tcb_checked = policy.minimum.demands_anything_of(product);
        required.check_chip(&claims.report)
    }
}

fn check_path(
    claims: &mut Claims,
    path: &Path,
    lists: &Lists,
    policy: &PlatformPolicy,
    at: Moment,
) -> Result<Product, Refusal> {
    claims.emulated = path.root.amd.is_none();
    let endorsement = path.check(at)?;
    claims.revocation_checked = lists.check(path, endorsement.signer, at)?;
    endorsement.check_signed(&claims.report, policy)?;
    claims.product = Some(endorsement.product);
    Ok(endorsement.product)
}

/// Tries each option in turn, and returns the first success, or the first failure if all fail. Only
/// the attempt whose result is returned changes `claims`.
fn first_success<T, R>(
    claims: &mut Claims,
    options: Vec<T>,
    attempt: impl Fn(&mut Claims, T) -> Result<R, Refusal>,
) -> Result<R, Refusal> {
    let mut attempts = options.into_iter().map(|option| {
        let mut claims = claims.clone();
        (attempt(&mut claims, option), claims)
    });
    let mut chosen = attempts.next().expect("callers pass an option");
    if chosen.0.is_err() {
        chosen = attempts
            .find(|(result, _)| result.is_ok())
            .unwrap_or(chosen);
    }
    *claims = chosen.1;
    chosen.0
}

fn check_aik(quote: &Quote, report: &Report) -> Result<(), Refusal> {
    let expected = aik_report_data(&quote.aik);
    if report.report_data != expected {
        let message = "the SNP report's data does not name the quote's attestation key";
        return Err(Refusal::new(Reason::AikNotBound, Link::Quote, message)
            .values(Hex(expected), Hex(report.report_data)));
    }
    const UNCOMPRESSED_POINT: &[u8] = &[4];
    let aik = VerifyingKey::from_sec1_bytes(&[UNCOMPRESSED_POINT, &quote.aik].concat());
    if !aik.is_ok_and(|aik| is_signed(&aik, quote.signed_bytes(), &quote.signature)) {
        let message = "the attestation key did not sign this header and enclave report";
        return Err(Refusal::new(Reason::QuoteSignature, Link::Quote, message));
    }
    Ok(())
}

#[cfg(test)]
#[path = "../tests/support/emulator.rs"]
mod emulator;

#[cfg(test)]
mod tests {
    use super::emulator::{AUTHORITY, Evidence, day, policy};
    use super::*;

    #[test]
    fn a_certificate_that_is_added_again_is_kept_once() {
        let mut verifier = Verifier::new();
        for _ in 0..2 {
            verifier.add_certificates(AUTHORITY.ask()).unwrap();
            verifier.offer(AUTHORITY.ask()).unwrap();
        }
        assert_eq!(verifier.certificates.len(), 1);
    }

    /// Only AMD could sign such evidence, so the test marks the emulator's root as one of AMD's.
    #[test]
    fn a_root_of_amds_vouches_for_its_own_product_only() {
        let policy = Policy::from_toml(policy().as_bytes()).unwrap();
        let as_root_of = |product| {
            let mut verifier = Verifier::new();
            verifier.trust_root(AUTHORITY.ark()).unwrap();
            verifier.roots.last_mut().unwrap().amd = Some(product);
            verifier
                .verify_quote(&Evidence::new().quote(), &policy, day(0))
                .into_result()
        };
        assert!(!as_root_of(Product::Milan).unwrap().emulated);
        assert_eq!(
            as_root_of(Product::Genoa).unwrap_err().reason,
            Reason::ProductMismatch
        );
    }
}

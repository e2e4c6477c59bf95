//! Checks certificate revocation lists (CRLs).
//!
//! AMD's CRLs list only intermediates, since every leaf has serial number 0. To stop accepting the
//! leaves of old firmware, a relying party sets a minimum TCB version in its policy.

use std::collections::BTreeSet;
use std::ptr;

use snp::report::Signer;
use x509_cert::crl::{CertificateList, TbsCertList};
use x509_cert::der::Decode;

use crate::chain::Path;
use crate::roots::Root;
use crate::x509::{Certificate, Moment, Signed, common_name};
use crate::{Link, PlatformPolicy, Reason, Refusal, kds};

/// A parsed revocation list, whose signature has not been verified.
#[derive(Clone, Debug)]
pub(crate) struct Crl {
    tbs: TbsCertList,
    signed: Signed,
}

impl Crl {
    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        let list: CertificateList = CertificateList::from_der(der).ok()?;
        let algorithms = [&list.tbs_cert_list.signature, &list.signature_algorithm];
        let signed = Signed::new(der, algorithms, &list.signature).ok()?;
        Some(Self {
            tbs: list.tbs_cert_list,
            signed,
        })
    }

    fn issuer(&self) -> String {
        common_name(&self.tbs.issuer)
    }

    fn check_valid(&self, root: &Root) -> Result<(), Refusal> {
        let invalid = |message| Err(Refusal::new(Reason::CrlInvalid, Link::Crl, message));
        if !self.signed.is_by(&root.key) {
            return invalid(format!("{} did not sign the CRL", root.name));
        }
        // A critical extension could mark this as a partial list, which would not show that the
        // intermediate is unrevoked.
        if let Some(critical) = self
            .tbs
            .crl_extensions
            .iter()
            .flatten()
            .find(|e| e.critical)
        {
            return invalid(format!(
                "the CRL has the critical extension {}",
                critical.extn_id
            ));
        }
        Ok(())
    }

    fn check_not_listed(&self, intermediate: &Certificate) -> Result<(), Refusal> {
        let serial = intermediate.tbs.serial_number();
        let mut entries = self.tbs.revoked_certificates.iter().flatten();
        match entries.find(|entry| entry.serial_number == *serial) {
            None => Ok(()),
            Some(entry) => {
                let (name, date) = (intermediate.subject(), entry.revocation_date);
                let message = format!("{name}, serial number {serial}, was revoked on {date}");
                Err(Refusal::new(Reason::Revoked, Link::Intermediate, message))
            }
        }
    }

    fn is_current(&self, at: Moment) -> bool {
        let next_update = self.tbs.next_update.map(Moment::from);
        Moment::from(self.tbs.this_update) <= at && next_update.is_some_and(|next| at <= next)
    }

    fn period(&self) -> String {
        let next = self
            .tbs
            .next_update
            .map_or("no stated date".into(), |next| next.to_string());
        format!("current from {} to {next}", self.tbs.this_update)
    }
}

/// A verifier's revocation lists, with each signature checked once, however many paths are tried.
pub(crate) struct Lists<'a> {
    /// For each root its lists, or what is wrong with one that the caller has given in its name.
    by_root: Vec<(&'a Root, Result<Vec<&'a Crl>, Refusal>)>,
    given: &'a [Crl],
    /// Whether a chain is refused without a current list.
    is_required: bool,
}

impl<'a> Lists<'a> {
    /// The caller has named the `given` lists as such. The `offered` ones lay among certificates, and
    /// are passed over unless they are valid.
    pub(crate) fn new(
        given: &'a [Crl],
        offered: &'a [Crl],
        roots: &'a [Root],
        policy: &PlatformPolicy,
    ) -> Self {
        let lists_of = |root: &Root| {
            let mut seen = BTreeSet::new();
            let mut counts = |crl: &&'a Crl| crl.issuer() == root.name && seen.insert(&crl.signed);
            let mut own: Vec<_> = given.iter().filter(&mut counts).collect();
            own.iter().try_for_each(|crl| crl.check_valid(root))?;
            own.extend(
                offered
                    .iter()
                    .filter(counts)
                    .filter(|crl| crl.check_valid(root).is_ok()),
            );
            Ok(own)
        };
        Self {
            by_root: roots.iter().map(|root| (root, lists_of(root))).collect(),
            given,
            is_required: policy.require_crl || !given.is_empty(),
        }
    }

    /// Checks that no list from the path's root, current or not, revokes its intermediate. Returns
    /// whether one of them is current.
    pub(crate) fn check(&self, path: &Path, signer: Signer, at: Moment) -> Result<bool, Refusal> {
        let entry = self
            .by_root
            .iter()
            .find(|(root, _)| ptr::eq(*root, path.root));
        let (root, own) = entry.expect("a path starts at one of the verifier's roots");
        let own = own.as_ref().map_err(Refusal::clone)?;
        (own.iter()).try_for_each(|crl| crl.check_not_listed(path.intermediate))?;
        let is_current = own.iter().any(|crl| crl.is_current(at));
        if is_current || !self.is_required {
            return Ok(is_current);
        }
        let refusal = match own.last() {
            Some(crl) => Refusal::new(Reason::CrlNotCurrent, Link::Crl, "the CRL is not current")
                .values(format!("current at {at}"), crl.period()),
            None => {
                let other = self.given.first().map_or("none".into(), Crl::issuer);
                let message = "no CRL is from the chain's root";
                Refusal::new(Reason::CrlMissing, Link::Crl, message).values(&root.name, other)
            }
        };
        Err(refusal.hint(match root.amd {
            Some(product) => kds::hint("it", &[kds::crl(signer, product)]),
            None => "The emulator's is crl.pem, in the state folder and in the guest's \
                /run/nestedsgx/certs."
                .into(),
        }))
    }
}

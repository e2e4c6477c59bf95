//! Checks certificate revocation lists (CRLs).
//!
//! AMD's CRLs list only intermediates, since every leaf has serial number 0. To stop accepting the
//! leaves of old firmware, a relying party sets a minimum TCB version in its policy.

use snp::report::Signer;
use x509_cert::crl::{CertificateList, TbsCertList};
use x509_cert::der::Decode;

use crate::chain::Path;
use crate::roots::Root;
use crate::x509::{Certificate, Moment, Signed, common_name};
use crate::{Link, Reason, Refusal, kds};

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

/// The revocation lists that a verifier has.
pub(crate) struct Lists<'a> {
    /// Those that the caller has named as CRLs. One in the root's name must be the root's.
    pub(crate) given: &'a [Crl],
    /// Those that lay among certificates. One that is not valid under the root is passed over.
    pub(crate) offered: &'a [Crl],
    /// Whether the chain is refused without a current list.
    pub(crate) is_required: bool,
}

impl Lists<'_> {
    /// Checks that no list from the path's root, current or not, revokes its intermediate. Returns
    /// whether one of them is current.
    pub(crate) fn check(&self, path: &Path, signer: Signer, at: Moment) -> Result<bool, Refusal> {
        let root = path.root;
        let is_named = |crl: &&Crl| crl.issuer() == root.name;
        let mut own: Vec<_> = self.given.iter().filter(is_named).collect();
        own.iter().try_for_each(|crl| crl.check_valid(root))?;
        let offered = self.offered.iter().filter(is_named);
        own.extend(offered.filter(|crl| crl.check_valid(root).is_ok()));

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

//! Finds and checks the certificate path from a trusted root to the VCEK or VLEK of a report.

use std::collections::BTreeMap;

use snp::report::{Report, Signer};

use crate::endorsement::Endorsement;
use crate::roots::Root;
use crate::x509::{Certificate, Moment, check_validity};
use crate::{Link, Reason, Refusal, kds};

/// The certificates from which a path may be built. However many of them are useless, each costs
/// at most one look-up and one signature check for each trusted issuer of its name.
pub(crate) struct Candidates<'a> {
    roots: &'a [Root],
    leaves: Vec<&'a Certificate>,
    /// The intermediates, by their subject's name.
    intermediates: BTreeMap<String, Namesakes<'a>>,
}

/// The intermediates that have one name.
struct Namesakes<'a> {
    first: &'a Certificate,
    /// Those that a trusted root has signed, each with that root.
    rooted: Vec<(&'a Certificate, &'a Root)>,
}

/// A chain from a trusted root to a leaf. Its signatures are verified, but its dates and profiles
/// still need [`Path::check`].
pub(crate) struct Path<'a> {
    pub(crate) root: &'a Root,
    pub(crate) intermediate: &'a Certificate,
    leaf: &'a Certificate,
}

impl<'a> Candidates<'a> {
    /// Collects the candidates from the certificates `embedded` in a quote and those `supplied` by
    /// the caller.
    ///
    /// If the quote holds a leaf or an intermediate, the supplied certificates of that kind are
    /// ignored. Otherwise a good supplied certificate could hide a damaged one in the quote, and
    /// those bytes of the quote could be changed without a refusal.
    pub(crate) fn new(
        embedded: &'a [Certificate],
        supplied: &'a [Certificate],
        roots: &'a [Root],
    ) -> Result<Self, Refusal> {
        let links: Vec<_> = embedded.iter().map(Certificate::link).collect();
        if !matches!(
            links[..],
            [] | [Link::Leaf | Link::Intermediate] | [Link::Leaf, Link::Intermediate]
        ) {
            let found: Vec<_> = links.iter().map(|link| link.code()).collect();
            return Err(
                Refusal::malformed("the quote holds certificates that it must not")
                    .values("leaf, intermediate", found.join(", ")),
            );
        }
        (supplied.iter()).try_for_each(|certificate| check_not_impostor(certificate, roots))?;
        let of = |link| {
            let source = if links.contains(&link) {
                embedded
            } else {
                supplied
            };
            source
                .iter()
                .filter(move |certificate| certificate.link() == link)
        };
        let mut intermediates = BTreeMap::new();
        for certificate in of(Link::Intermediate) {
            let name = certificate.tbs.subject().to_string();
            let namesakes = intermediates.entry(name).or_insert(Namesakes {
                first: certificate,
                rooted: Vec::new(),
            });
            let issuer = certificate.issuer();
            let is_its_root =
                |root: &&Root| root.name == issuer && certificate.signed.is_by(&root.key);
            let root = roots.iter().find(is_its_root);
            namesakes
                .rooted
                .extend(root.map(|root| (certificate, root)));
        }
        Ok(Self {
            roots,
            leaves: of(Link::Leaf).collect(),
            intermediates,
        })
    }

    /// Returns the leaves to try for `report`, and never an empty list. If there is only one
    /// candidate, it is returned even if it does not match, so that the refusal can say how it
    /// differs.
    pub(crate) fn leaves(&self, report: &Report) -> Result<Vec<&'a Certificate>, Refusal> {
        let mut leaves = self.leaves.clone();
        if leaves.len() > 1 {
            leaves.retain(|leaf| {
                Endorsement::read(leaf)
                    .and_then(|leaf| leaf.check_describes(report))
                    .is_ok()
            });
        }
        if leaves.is_empty() {
            let name = report.signer().map_or("leaf", Signer::name);
            let message = match self.leaves.len() {
                0 => format!("no {name} certificate was given"),
                count => {
                    format!("none of the {count} certificates is the {name} for this chip and TCB")
                }
            };
            // Nothing in a report shows that it is the emulator's.
            let mut hint = kds::leaf_hint(report);
            if self.trusts_a_test_root() {
                hint += "\n  AMD knows no emulated chip. Its guest has the VCEK in /run/nestedsgx/certs.";
            }
            return Err(Refusal::new(Reason::CertificateMissing, Link::Leaf, message).hint(hint));
        }
        Ok(leaves)
    }

    /// Returns every correctly signed path from a trusted root to `leaf`, and never an empty list.
    pub(crate) fn paths(&self, leaf: &'a Certificate) -> Result<Vec<Path<'a>>, Refusal> {
        let namesakes = self.intermediates.get(&leaf.tbs.issuer().to_string());
        let Namesakes { first, rooted } = namesakes.ok_or_else(|| self.no_intermediate(leaf))?;
        if rooted.is_empty() {
            return Err(untrusted(first, self.roots));
        }
        let path = |&(intermediate, root): &_| Path {
            root,
            intermediate,
            leaf,
        };
        let mut paths: Vec<_> = rooted.iter().map(path).collect();
        paths.retain(|path| {
            path.intermediate
                .rsa_key()
                .is_some_and(|key| leaf.signed.is_by(key))
        });
        if paths.is_empty() {
            let message = format!("{} did not sign {}", first.subject(), leaf.subject());
            return Err(Refusal::new(
                Reason::CertificateSignature,
                Link::Leaf,
                message,
            ));
        }
        Ok(paths)
    }

    fn trusts_a_test_root(&self) -> bool {
        self.roots.iter().any(|root| root.amd.is_none())
    }

    fn no_intermediate(&self, leaf: &Certificate) -> Refusal {
        if leaf.says_emulated() && !self.trusts_a_test_root() {
            return untrusted(leaf, self.roots);
        }
        let other = self.intermediates.values().next();
        let given = other.map_or("none".into(), |other| other.first.subject());
        let message = format!("the issuer of {} was not given", leaf.subject());
        let refusal = Refusal::new(Reason::CertificateMissing, Link::Intermediate, message)
            .values(leaf.issuer(), given);
        match Endorsement::read(leaf) {
            Ok(Endorsement {
                signer, product, ..
            }) if !leaf.says_emulated() => {
                refusal.hint(kds::hint("the chain", &[kds::chain(signer, product)]))
            }
            _ => refusal,
        }
    }
}

impl<'a> Path<'a> {
    /// Checks the certificates' dates and profiles, and that a root of AMD's is for the leaf's
    /// product. Returns the leaf's claims.
    pub(crate) fn check(&self, at: Moment) -> Result<Endorsement<'a>, Refusal> {
        check_validity(Link::Root, &self.root.name, &self.root.validity, at)?;
        self.intermediate.check_usable(at)?;
        self.leaf.check_usable(at)?;
        let endorsement = Endorsement::read(self.leaf)?;
        match self.root.amd {
            Some(product) if product != endorsement.product => {
                let message = "the leaf is for another product than its root";
                Err(Refusal::new(Reason::ProductMismatch, Link::Leaf, message)
                    .values(product.name(), endorsement.product.name()))
            }
            _ => Ok(endorsement),
        }
    }
}

fn untrusted(certificate: &Certificate, roots: &[Root]) -> Refusal {
    let issuer = certificate.issuer();
    let names: Vec<_> = roots.iter().map(|root| root.name.as_str()).collect();
    let found = match names.contains(&issuer.as_str()) {
        true => format!("a signature that is not by the trusted {issuer}"),
        false => issuer,
    };
    let refusal = if certificate.says_emulated() {
        Refusal::new(
            Reason::EmulatedRoot,
            Link::Root,
            "the evidence is from the emulator, which protects nothing",
        )
        .hint(
            "For tests, give --trust-root the ark.pem in the state folder of the run that made it.",
        )
    } else {
        let message = format!("no trusted root signed {}", certificate.subject());
        Refusal::new(Reason::UntrustedRoot, Link::Root, message)
    };
    refusal.values(names.join(" or "), found)
}

/// Refuses a supplied root that has the name of one of AMD's roots but is not signed by its key.
/// Supplied roots are never trusted, so such a certificate could do no harm, but it shows that
/// somebody has tampered with the file.
fn check_not_impostor(certificate: &Certificate, roots: &[Root]) -> Result<(), Refusal> {
    let name = certificate.subject();
    let named = roots.iter().filter(|root| root.name == name);
    let claims_amd =
        certificate.link() == Link::Root && named.clone().any(|root| root.amd.is_some());
    if claims_amd
        && !named
            .into_iter()
            .any(|root| certificate.signed.is_by(&root.key))
    {
        let message = format!("the certificate given as {name} is not AMD's");
        return Err(Refusal::new(Reason::UntrustedRoot, Link::Root, message));
    }
    Ok(())
}

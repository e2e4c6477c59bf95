//! Gets a report's certificates and revocation list, and keeps those that pass the verifier.

mod service;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use nestedsgx_verifier::{
    Certificate, Link, PlatformPolicy, Reason, Refusal, Verifier, input, kds, possible_products,
};
use snp::report::{Report, Signer};
use snp::tcb::Product;
use zerocopy::IntoBytes;

use self::service::Absent;
pub use self::service::{Address, Service};
use crate::draft::write_atomically;
use crate::evidence::{self, cache::Cache};

/// One report's download. A [`Refusal`] among its errors means that what came has failed a check.
pub struct Fetch {
    pub service: Service,
    pub cache: Cache,
    /// A verifier that has only the roots.
    pub roots: Verifier,
    pub at: SystemTime,
    pub report: Report,
    /// The certificates that came with the report, in DER.
    pub own: Vec<Vec<u8>>,
}

/// A leaf and its intermediate in DER, which the verifier has accepted for the report.
pub struct Chain {
    pub product: Product,
    certificates: [Vec<u8>; 2],
    /// Whether they came from the cache.
    pub was_cached: bool,
}

impl Fetch {
    fn signer(&self) -> Signer {
        self.report.signer().unwrap_or(Signer::Vcek)
    }

    /// The files of the leaf and the intermediate in `folder`, by the names that a guest looks for.
    fn files(&self, folder: &Path) -> [PathBuf; 2] {
        let names = match self.signer() {
            Signer::Vcek => ["vcek.der", "ask.der"],
            Signer::Vlek => ["vlek.der", "asvk.der"],
        };
        names.map(|name| folder.join(name))
    }

    /// Checks the report under these certificates alone. What a policy would judge is waived.
    fn check(&self, certificates: &[Vec<u8>; 2], crl: Option<&[u8]>) -> Result<Product, Refusal> {
        let mut verifier = self.roots.clone();
        (certificates.iter()).try_for_each(|der| verifier.add_certificates(der))?;
        crl.map_or(Ok(()), |crl| verifier.add_crl(crl))?;
        let lenient = PlatformPolicy {
            allow_debug: true,
            allow_migration_agent: true,
            allow_masked_chip_id: true,
            max_report_version: u32::MAX,
            ..PlatformPolicy::default()
        };
        let (report, vmpl) = (self.report.as_bytes(), self.report.vmpl);
        let claims = (verifier.verify_report(report, vmpl, &lenient, self.at)).into_result()?;
        Ok(claims.product.expect("a trusted verdict names it"))
    }

    /// The chain from the cache, or else from the service. AMD limits the rate of requests for VCEKs.
    pub fn chain(&self) -> Result<Chain> {
        let folder = self.cache.folder_for(&self.report);
        let cached = self.files(&folder).map(|path| read(&path));
        if let Ok(product) = self.check(&cached, None) {
            return Ok(Chain {
                product,
                certificates: cached,
                was_cached: true,
            });
        }
        let chain = self.download_chain()?;
        self.store(&chain, &folder)?;
        Ok(chain)
    }

    /// A report of version 2 may be from Milan or Genoa, so there can be two products to try.
    fn download_chain(&self) -> Result<Chain> {
        let mut failure = None;
        for product in possible_products(&self.report) {
            match self.download_chain_of(product) {
                Err(error) if error.is::<Absent>() || error.is::<Refusal>() => {
                    failure = failure.filter(anyhow::Error::is::<Refusal>).or(Some(error));
                }
                result => return result,
            }
        }
        Err(failure.context("the report is from a processor that this release does not know")?)
    }

    fn download_chain_of(&self, product: Product) -> Result<Chain> {
        let leaf = match kds::vcek(&self.report, product) {
            Ok(path) => self.download(&path, Link::Leaf)?,
            Err(who_has_it) => the_one(&self.own, Link::Leaf).context(who_has_it)?,
        };
        let path = kds::chain(self.signer(), product);
        let certificates = [leaf, self.download(&path, Link::Intermediate)?];
        Ok(Chain {
            product: self.check(&certificates, None)?,
            certificates,
            was_cached: false,
        })
    }

    fn download(&self, path: &str, link: Link) -> Result<Vec<u8>> {
        let objects = objects_in(&self.service.get(path)?);
        let (url, kind) = (self.service.url(path), link.code());
        the_one(&objects, link)
            .with_context(|| format!("{url} does not hold one {kind} certificate"))
    }

    /// Writes the chain into `folder`.
    pub fn store(&self, chain: &Chain, folder: &Path) -> Result<()> {
        let mut files = self.files(folder).into_iter().zip(&chain.certificates);
        files.try_for_each(|(path, der)| write(&path, der))
    }

    /// Fails if the cached list revokes the intermediate. Such a list is never replaced, so that
    /// `verify` refuses the chain from then on, even if a mirror goes back to an earlier list.
    pub fn check_not_revoked(&self, chain: &Chain) -> Result<(), Refusal> {
        let cached = read(&self.cache.crl_for(&chain.certificates[1]));
        let refusal = self.check(&chain.certificates, Some(&cached)).err();
        refusal.filter(is_revocation).map_or(Ok(()), Err)
    }

    /// Gets the current revocation list, and returns its file.
    pub fn crl(&self, chain: &Chain) -> Result<PathBuf> {
        let file = self.cache.crl_for(&chain.certificates[1]);
        let path = kds::crl(self.signer(), chain.product);
        let url = self.service.url(&path);
        let objects = objects_in(&self.service.get(&path)?);
        let [crl] = &objects[..] else {
            bail!("{url} does not hold one revocation list");
        };
        let outcome = self.check(&chain.certificates, Some(crl));
        if outcome.as_ref().err().is_none_or(is_revocation) {
            write(&file, crl)?;
        }
        outcome.with_context(|| url).map(|_| file)
    }
}

fn is_revocation(refusal: &Refusal) -> bool {
    refusal.reason == Reason::Revoked
}

/// The DER objects in a file. What could be read as more than itself is left out, so that no byte is
/// stored that a signature does not cover.
pub fn objects_in(file: &[u8]) -> Vec<Vec<u8>> {
    let mut objects = input::endorsements(file).unwrap_or_default();
    objects.retain(|der| input::endorsements(der).is_ok_and(|inner| inner == [&der[..]]));
    objects
}

/// The only certificate among `objects` that has this place in a chain.
fn the_one(objects: &[Vec<u8>], link: Link) -> Option<Vec<u8>> {
    let is_wanted = |der: &&Vec<u8>| Certificate::from_der(der).is_ok_and(|it| it.link() == link);
    let mut wanted = objects.iter().filter(is_wanted);
    wanted.next().filter(|_| wanted.next().is_none()).cloned()
}

/// What cannot be read from the cache is as good as empty, and is fetched again.
fn read(path: &Path) -> Vec<u8> {
    evidence::read(path, input::MAX_SIZE).unwrap_or_default()
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let folder = path.parent().expect("it is in a folder");
    fs::create_dir_all(folder).with_context(|| format!("cannot create {folder:?}"))?;
    write_atomically(path, contents)
}

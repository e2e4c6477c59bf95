//! Where `fetch` keeps certificates, and the verifying commands look for them.
//!
//! Nothing in the cache is trusted: each use checks it again, under the caller's roots.

use std::path::PathBuf;

use sha2::{Digest, Sha256};
use snp::report::Report;

use crate::state;

pub struct Cache(PathBuf);

impl Cache {
    /// The cache in `folder`, or else the user's own. A user without a home has none.
    pub fn at(folder: Option<PathBuf>) -> Option<Self> {
        let own = || Some(state::cache()?.join("certificates"));
        folder.or_else(own).map(Self)
    }

    /// The folder for one chip at one TCB. It is laid out as a guest wants its certificates.
    pub fn folder_for(&self, report: &Report) -> PathBuf {
        let [chip, tcb] = [&report.chip_id[..8], &report.reported_tcb.0].map(hex::encode);
        self.0.join(format!("{chip}-{tcb}"))
    }

    /// The folder of revocation lists, which all chips share.
    pub fn crls(&self) -> PathBuf {
        self.0.join("crls")
    }

    /// The file of the revocation list that has a say on this intermediate, which is in DER.
    pub fn crl_for(&self, intermediate: &[u8]) -> PathBuf {
        let name = hex::encode(&Sha256::digest(intermediate)[..8]);
        self.crls().join(name).with_extension("der")
    }
}

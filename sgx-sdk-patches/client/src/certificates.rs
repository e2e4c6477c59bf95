//! The certificates that go with a quote. Stock KVM supplies none, so they come from a folder.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use nestedsgx_abi::quote::{FormatError, MAX_SIZE, Quote, append_certificates};
use nestedsgx_verifier::{Certificate, Report, input};

const DEFAULT_FOLDER: &str = "/run/nestedsgx/certs";

/// The names of the leaf and of the intermediate, for each kind of signer.
const VCEK_FILES: [&str; 2] = ["vcek", "ask"];
const VLEK_FILES: [&str; 2] = ["vlek", "asvk"];

/// A folder with `vcek` and `ask`, or `vlek` and `asvk`, each ending in `.der` or `.pem`.
///
/// A certificate that is not there is left out, and the verifier must then be given it.
#[derive(Clone, Debug)]
pub struct Certificates {
    folder: PathBuf,
    must_exist: bool,
}

impl Certificates {
    /// The folder that `NESTEDSGX_CERTS` names, or else `/run/nestedsgx/certs` if there is one.
    pub fn configured() -> Self {
        match env::var_os("NESTEDSGX_CERTS").filter(|folder| !folder.is_empty()) {
            Some(folder) => Self::in_folder(folder),
            None => Self {
                folder: DEFAULT_FOLDER.into(),
                must_exist: false,
            },
        }
    }

    /// This folder.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            must_exist: true,
        }
    }

    /// The quote, with the certificates for its kind of signer in place of any that it has.
    ///
    /// # Errors
    /// `InvalidData`, with the path, for a named folder that is missing or a file that is wrong.
    /// A [version mismatch](crate::is_version_mismatch) for a quote in another format.
    pub fn append_to(&self, quote: &[u8]) -> io::Result<Vec<u8>> {
        let (quote, _) = Quote::parse(quote).map_err(|error| match error {
            FormatError::Version(_) => io::Error::new(ErrorKind::Unsupported, error),
            _ => io::Error::other(error),
        })?;
        let report = input::report(&quote.snp_report).map_err(io::Error::other)?;
        let found = self.for_report(&report)?;
        let found: Vec<_> = found.iter().map(Vec::as_slice).collect();
        append_certificates(quote, &found, &mut [0; MAX_SIZE])
            .map(<[u8]>::to_vec)
            .map_err(|error| invalid(&self.folder, error))
    }

    /// The DER of the leaf and of the intermediate for the report's kind of signer.
    ///
    /// # Errors
    /// `InvalidData`, with the path, for a named folder that is missing or a file that is wrong.
    pub fn for_report(&self, report: &Report) -> io::Result<Vec<Vec<u8>>> {
        self.chain(match report.signer().map(|signer| signer.name()) {
            Some("VLEK") => VLEK_FILES,
            _ => VCEK_FILES,
        })
    }

    /// The size of a quote with these certificates, for callers that must know it beforehand.
    ///
    /// Only a quote tells which kind of key signs. So if the folder has certificates for the
    /// other kind too, the quote may be smaller.
    ///
    /// # Errors
    /// As for [`Certificates::append_to`].
    pub fn quote_size(&self) -> io::Result<usize> {
        let size = |names| io::Result::Ok(self.chain(names)?.iter().map(Vec::len).sum::<usize>());
        Ok(MAX_SIZE.min(Quote::SIZE + size(VCEK_FILES)?.max(size(VLEK_FILES)?)))
    }

    /// The files that quotes take their certificates from, for either kind of signer.
    ///
    /// # Errors
    /// As for [`Certificates::append_to`].
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let paths = self.paths(&[VCEK_FILES, VLEK_FILES].concat())?;
        paths.iter().try_for_each(|path| load(path).map(drop))?;
        Ok(paths)
    }

    fn chain(&self, names: [&str; 2]) -> io::Result<Vec<Vec<u8>>> {
        self.paths(&names)?.iter().map(|path| load(path)).collect()
    }

    fn paths(&self, names: &[&str]) -> io::Result<Vec<PathBuf>> {
        if self.must_exist && !self.folder.is_dir() {
            return Err(invalid(&self.folder, "no such folder of certificates"));
        }
        let find = |name| {
            let paths =
                ["der", "pem"].map(|extension| self.folder.join(format!("{name}.{extension}")));
            paths
                .into_iter()
                .find(|path| path.symlink_metadata().is_ok())
        };
        Ok(names.iter().filter_map(find).collect())
    }
}

fn load(path: &Path) -> io::Result<Vec<u8>> {
    read(path).map_err(|error| invalid(path, error))
}

/// The file's one certificate that is no root. AMD serves the ASK and the ARK in one file.
fn read(path: &Path) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    if !path.metadata()?.is_file() {
        return Err("not a regular file".into());
    }
    let mut file = Vec::new();
    File::open(path)?
        .take(input::MAX_SIZE as u64)
        .read_to_end(&mut file)?;
    let is_root = |certificate: &Certificate| certificate.subject() == certificate.issuer();
    let mut wanted = Vec::new();
    for der in input::der_objects(&file)? {
        // The verifier's hint would name forms that are not read here.
        let certificates = input::certificates(&der).map_err(|refusal| refusal.message)?;
        if !certificates.iter().all(is_root) {
            wanted.push(der);
        }
    }
    match <[_; 1]>::try_from(wanted) {
        Ok([der]) => Ok(der),
        Err(all) => Err(format!("{} certificates besides roots, not one", all.len()).into()),
    }
}

fn invalid(path: &Path, problem: impl fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{path:?}: {problem}"))
}

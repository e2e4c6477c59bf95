//! The certificates that the user has named, and those in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nestedsgx_verifier::{Reason, Refusal, Verdict, Verifier};
use snp::report::Report;

use super::cache::Cache;
use super::{load, unreadable};

/// The files of a folder that may hold certificates or CRLs, besides configfs-tsm's `auxblob`.
const EXTENSIONS: [&str; 8] = ["cer", "cert", "crl", "crt", "der", "json", "pem", "table"];
/// The most files that a refusal names as useless.
const MAX_NAMED: usize = 3;

/// A verifier, and what has been of no use to it.
pub struct Supply {
    pub(super) verifier: Verifier,
    cache: Option<Cache>,
    /// For each file that has added nothing, a sentence that says so.
    useless: Vec<String>,
}

impl Supply {
    pub(super) fn new(verifier: Verifier, cache: Option<Cache>) -> Self {
        Self {
            verifier,
            cache,
            useless: Vec::new(),
        }
    }

    /// Adds a file or a folder. A file that the user has named must be readable, but may hold
    /// nothing. In a folder, anything may lie beside the certificates.
    pub(super) fn add(&mut self, path: &Path) -> Result<(), Refusal> {
        if !path.is_dir() {
            return self.add_file(path);
        }
        for file in candidates(path).map_err(|error| unreadable(&error))? {
            if let Err(refusal) = self.add_file(&file) {
                self.useless.push(refusal.message);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Refusal> {
        if load(path, |file| self.verifier.offer(file))? == 0 {
            self.useless.push(format!("{path:?} holds no certificate"));
        }
        Ok(())
    }

    /// Calls `verify` with all that there is for `report`. If a certificate is missing, the verdict
    /// names the files that the user may have expected it in.
    pub fn judge(
        mut self,
        report: Option<&Report>,
        verify: impl FnOnce(&Verifier) -> Verdict,
    ) -> Verdict {
        if let Some((cache, report)) = self.cache.take().zip(report) {
            for folder in [cache.folder_for(report), cache.crls()] {
                // Most of the time nothing has been fetched, and the folder is not there.
                let _ = folder.is_dir().then(|| self.add(&folder));
            }
        }
        let mut verdict = verify(&self.verifier);
        if let Verdict::Refused { refusal, .. } = &mut verdict
            && matches!(
                refusal.reason,
                Reason::CertificateMissing | Reason::CrlMissing
            )
        {
            let more = self.useless.len().saturating_sub(MAX_NAMED);
            self.useless.truncate(MAX_NAMED);
            (self.useless).extend((more > 0).then(|| format!("{more} more files were of no use")));
            let lines = Vec::from_iter(self.useless.into_iter().chain(refusal.hint.take()));
            refusal.hint = (!lines.is_empty()).then(|| lines.join("\n  "));
        }
        verdict
    }
}

fn candidates(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| format!("cannot read {folder:?}"))?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        let is_known = |known| extension.eq_ignore_ascii_case(known);
        (EXTENSIONS.iter().any(is_known) || file.ends_with("auxblob")) && file.is_file()
    });
    files.sort();
    Ok(files)
}

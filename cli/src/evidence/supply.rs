//! The certificates that the user has named, and those in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nestedsgx_verifier::{Reason, Refusal, Verdict, Verifier};
use snp::report::Report;

use super::cache::Cache;
use super::{load, unreadable};
use crate::report::report;

/// The files of a folder that may hold certificates or CRLs.
const EXTENSIONS: [&str; 8] = ["cer", "cert", "crl", "crt", "der", "json", "pem", "table"];
/// Those that configfs-tsm and Azure's confidential containers name without an extension.
const NAMES: [&str; 2] = ["auxblob", "host-amd-cert-base64"];
/// The most files that are named as useless.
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
        let mut skipped = Vec::new();
        if path.is_dir() {
            for file in candidates(path).map_err(|error| unreadable(&error))? {
                skipped.extend(self.add_file(&file).unwrap_or_else(Some));
            }
        } else {
            skipped.extend(self.add_file(path)?);
        }
        // Each may have been a revocation list, so the user hears of it under any verdict.
        for refusal in skipped.iter().take(MAX_NAMED) {
            report(format_args!("warning: skipped {}", refusal.message));
        }
        if let more @ 1.. = skipped.len().saturating_sub(MAX_NAMED) {
            report(format_args!("warning: skipped {more} more files"));
        }
        Ok(())
    }

    /// Returns what is wrong with a part of the file, if others are of use.
    fn add_file(&mut self, path: &Path) -> Result<Option<Refusal>, Refusal> {
        let offered = load(path, |file| self.verifier.offer(file))?;
        if offered.count == 0 {
            self.useless.push(format!("{path:?} holds no certificate"));
        }
        Ok(offered.skipped.map(|refusal| Refusal {
            message: format!("a part of {path:?}: {}", refusal.message),
            ..refusal
        }))
    }

    /// Calls `verify` with all that there is for `report`. If a certificate is missing, the verdict
    /// names the files that the user may have expected it in.
    pub fn judge(
        mut self,
        report: Option<&Report>,
        verify: impl FnOnce(&Verifier) -> Verdict,
    ) -> Verdict {
        // The lists count even if `report` is missing, so that no form of evidence can hide them.
        if let Some(cache) = self.cache.take() {
            let own = report.map(|report| cache.folder_for(report));
            for folder in own.into_iter().chain([cache.crls()]) {
                if folder.is_dir()
                    && let Err(refusal) = self.add(&folder)
                {
                    return refusal.into();
                }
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
        (EXTENSIONS.iter().any(is_known) || NAMES.iter().any(|name| file.ends_with(name)))
            && file.is_file()
    });
    files.sort();
    Ok(files)
}

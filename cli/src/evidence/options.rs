//! The options of the commands that give a verdict.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use jiff::Timestamp;
use nestedsgx_verifier::{Refusal, Requirements, Verdict, Verifier, json};

use super::cache::Cache;
use super::supply::Supply;
use super::{REFUSED, UNREADABLE, describe, in_file, load, print, report_in};

/// Which roots to trust and when, and where fetched certificates are.
#[derive(clap::Args)]
pub struct Trust {
    /// Also trust this root, such as the emulator's ark.pem. For tests only
    #[arg(long, value_name = "FILE")]
    pub trust_root: Vec<PathBuf>,
    /// Check dates at this time, not now: 2026-03-07T12:00:00Z, 2026-03-07 or Unix seconds
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<SystemTime>,
    /// The folder in which `fetch` keeps certificates [default: ~/.cache/nestedsgx/certificates]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

impl Trust {
    /// A verifier that has the roots, and nothing else.
    pub fn verifier(&self) -> Result<Verifier, Refusal> {
        let mut verifier = Verifier::new();
        for path in &self.trust_root {
            load(path, |file| verifier.trust_root(file))?;
        }
        Ok(verifier)
    }

    pub fn time(&self) -> SystemTime {
        self.at.unwrap_or_else(SystemTime::now)
    }

    pub fn cache(&self) -> Option<Cache> {
        Cache::at(self.cache.clone())
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// The VCEK or VLEK: PEM, DER, a bundle, a certificate table, JSON, or a folder to pick from
    #[arg(long, value_name = "FILE")]
    cert: Vec<PathBuf>,
    /// The ASK or ASVK, in the same forms. A root in it does not become trusted
    #[arg(long, value_name = "FILE")]
    chain: Vec<PathBuf>,
    /// AMD's revocation list, which must then be current
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// A policy in TOML. An option overrides the same key in each of its entries
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub trust: Trust,
    /// Accept a VM or an enclave that can be debugged, and so keeps no secret
    #[arg(long)]
    allow_debug: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Options {
    pub fn requirements(&self) -> Result<Requirements, Refusal> {
        let file = self
            .policy
            .as_ref()
            .map(|path| load(path, Requirements::from_toml));
        let mut required = file.transpose()?.unwrap_or_default();
        required.policy.platform.allow_debug |= self.allow_debug;
        required.policy.allow_debug_enclave |= self.allow_debug;
        Ok(required)
    }

    /// Reads all the files that the options name.
    pub fn supply(&self) -> Result<Supply, Refusal> {
        let mut supply = Supply::new(self.trust.verifier()?, self.trust.cache());
        for path in self.cert.iter().chain(&self.chain) {
            supply.add(path)?;
        }
        for path in &self.crl {
            load(path, |file| supply.verifier.add_crl(file))?;
        }
        Ok(supply)
    }

    /// Reads the evidence and all other files, and calls `verify` with them and the time.
    pub fn verify(
        &self,
        evidence: &Path,
        verify: impl FnOnce(&Verifier, &[u8], SystemTime) -> Verdict,
    ) -> Result<Verdict, Refusal> {
        let supply = self.supply()?;
        let file = load(evidence, |file| Ok(file.to_vec()))?;
        let report = report_in(&file).ok();
        match supply.judge(report.as_ref(), |it| verify(it, &file, self.trust.time())) {
            Verdict::Refused {
                refusal,
                unverified: None,
            } => Err(in_file(evidence, refusal)),
            verdict => Ok(verdict),
        }
    }

    /// Prints the verdict, and returns its exit status.
    pub fn conclude(&self, verdict: Result<Verdict, Refusal>) -> Result<ExitCode> {
        let verdict = verdict.unwrap_or_else(Verdict::from);
        let status = match &verdict {
            Verdict::Trusted(_) => 0,
            Verdict::Refused { refusal, .. } if !refusal.reason.is_unreadable() => REFUSED,
            Verdict::Refused { .. } if self.json => UNREADABLE,
            Verdict::Refused { refusal, .. } => return Err(refusal.clone().into()),
        };
        match self.json {
            true => print(&format!("{:#}\n", json::verdict(&verdict)))?,
            false => print(&describe::summary(&verdict))?,
        }
        Ok(status.into())
    }
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let seconds = |text: &str| text.parse::<Timestamp>().ok()?.as_second().try_into().ok();
    // Fewer digits are more likely a date, and more are milliseconds.
    let unix = text.parse().ok().filter(|_| matches!(text.len(), 9 | 10));
    unix.or_else(|| seconds(text))
        .or_else(|| seconds(&format!("{text}T00:00:00Z")))
        .map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds))
        .ok_or("write it as 2026-03-07T12:00:00Z (with its zone), 2026-03-07 or Unix seconds")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_unambiguous_or_refused() {
        for text in [
            "2026-03-07",
            "2026-03-07T00:00:00Z",
            "2026-03-07 01:00+01:00",
            "1772841600",
        ] {
            assert_eq!(
                parse_time(text),
                Ok(UNIX_EPOCH + Duration::from_secs(1_772_841_600)),
                "{text}"
            );
        }
        for text in [
            "",
            "2026",
            "03/07/2026",
            "2026-03-07T00:00:00",
            "2026-02-30",
            "1772841600000",
        ] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}

//! The table `[package.metadata.fortanix-sgx]` of a manifest.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use snp::PAGE_SIZE;

/// How a package's enclaves are laid out and run. Keys and defaults are `ftxsgx-runner-cargo`'s.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub heap_size: u64,
    pub stack_size: u64,
    pub threads: NonZeroU32,
    pub ssaframesize: NonZeroU32,
    pub debug: bool,
    /// What loads the enclave, in place of `ftxsgx-runner`.
    pub runner: Option<PathBuf>,
    /// Slips, or keys of a later version of Fortanix's tools.
    #[serde(flatten)]
    pub unknown: BTreeMap<String, IgnoredAny>,
}

impl Default for Settings {
    fn default() -> Self {
        let processors = thread::available_parallelism().ok();
        Self {
            heap_size: 32 << 20,
            stack_size: 128 << 10,
            threads: (processors.and_then(|count| count.try_into().ok()))
                .unwrap_or(NonZeroU32::MIN),
            ssaframesize: NonZeroU32::MIN,
            debug: true,
            runner: None,
            unknown: BTreeMap::new(),
        }
    }
}

#[derive(Deserialize)]
struct Manifest {
    package: Package,
}

#[derive(Deserialize)]
struct Package {
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    #[serde(default, rename = "fortanix-sgx")]
    settings: Settings,
}

impl Settings {
    /// The settings in a `Cargo.toml`.
    pub fn read(manifest: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(manifest)?);
        read().with_context(|| format!("cannot use {manifest:?}"))
    }

    fn parse(manifest: &str) -> Result<Self> {
        let Manifest { package } = toml::from_str(manifest)?;
        let settings = package.metadata.settings;
        for (key, size) in [
            ("heap-size", settings.heap_size),
            ("stack-size", settings.stack_size),
        ] {
            ensure!(
                size != 0 && size.is_multiple_of(PAGE_SIZE),
                "{key} must be a positive multiple of {PAGE_SIZE}, not {size}"
            );
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(table: &str) -> Result<Settings> {
        Settings::parse(&format!("[package.metadata.fortanix-sgx]\n{table}"))
    }

    #[test]
    fn the_defaults_are_fortanixs() {
        for manifest in ["[package]", "[package.metadata.docs]\nthreads = 0"] {
            let found = Settings::parse(manifest).unwrap();
            assert_eq!((found.heap_size, found.stack_size), (0x200_0000, 0x2_0000));
            assert_eq!((found.ssaframesize.get(), found.debug), (1, true));
            let processors = thread::available_parallelism().unwrap();
            assert_eq!(found.threads.get() as usize, processors.get());
        }
    }

    #[test]
    fn every_key_counts_however_the_file_is_saved() {
        let manifest = "\u{feff}[package]\r\nmetadata.fortanix-sgx = { heap-size = 0x1_0000, \
            stack-size = 8192, threads = 3, ssaframesize = 2, debug = false, runner = 'a b', \
            heap_size = 1 }\r\n";
        let expected = Settings {
            heap_size: 0x1_0000,
            stack_size: 0x2000,
            threads: 3.try_into().unwrap(),
            ssaframesize: 2.try_into().unwrap(),
            debug: false,
            runner: Some("a b".into()),
            unknown: [("heap_size".into(), IgnoredAny)].into(),
        };
        assert_eq!(Settings::parse(manifest).unwrap(), expected);
    }

    #[test]
    fn a_bad_value_is_named() {
        for line in [
            "heap-size = '32M'",
            "heap-size = -4096",
            "heap-size = 1000000",
            "stack-size = 0",
            "threads = 0",
            "debug = 'yes'",
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(line.split(' ').next().unwrap()), "{error}");
        }
    }
}

//! The tables of a package's manifest that concern its enclaves.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{self, Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use snp::PAGE_SIZE;

use crate::evidence;

const MAX_MANIFEST_SIZE: usize = 16 << 20;

/// How a package's enclaves are laid out and run. Keys and defaults are `ftxsgx-runner-cargo`'s.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub heap_size: u64,
    pub stack_size: u64,
    pub threads: Option<NonZeroU32>,
    pub ssaframesize: NonZeroU32,
    pub debug: bool,
    /// What loads the enclave, in place of `ftxsgx-runner`.
    pub runner: Option<PathBuf>,
    /// Slips, or keys of a later version of Fortanix's tools.
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
    #[serde(skip)]
    pub folders: Folders,
}

/// The table `[package.metadata.nestedsgx]`. [`Settings::read`] makes its paths absolute.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    /// The emulated chip, unless `--state` names another.
    pub state: Option<PathBuf>,
    /// The files of the storage service.
    pub store: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            heap_size: 32 << 20,
            stack_size: 128 << 10,
            threads: None,
            ssaframesize: NonZeroU32::MIN,
            debug: true,
            runner: None,
            unknown: BTreeMap::new(),
            folders: Folders::default(),
        }
    }
}

#[derive(Deserialize)]
struct Manifest {
    package: Option<Package>,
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
    #[serde(default)]
    nestedsgx: Folders,
}

impl Settings {
    /// The settings in a `Cargo.toml`.
    pub fn read(manifest: &Path) -> Result<Self> {
        let read = || -> Result<_> {
            let file = evidence::read(manifest, MAX_MANIFEST_SIZE)?;
            ensure!(
                file.len() <= MAX_MANIFEST_SIZE,
                "it is too large for a manifest"
            );
            let mut settings = Self::parse(str::from_utf8(&file)?)?;
            let Folders { state, store } = &mut settings.folders;
            for folder in [state, store].into_iter().flatten() {
                *folder = path::absolute(manifest.with_file_name("").join(&folder))?;
            }
            Ok(settings)
        };
        read().with_context(|| format!("cannot use {manifest:?}"))
    }

    /// The name of the package that a file is the manifest of, if it is one.
    pub fn package_name(manifest: &Path) -> Option<String> {
        #[derive(Deserialize)]
        struct Named {
            package: Name,
        }
        #[derive(Deserialize)]
        struct Name {
            name: String,
        }

        let file = evidence::read(manifest, MAX_MANIFEST_SIZE).ok()?;
        Some(toml::from_slice::<Named>(&file).ok()?.package.name)
    }

    /// The most threads at once, which by default is the number of this machine's processors.
    pub fn threads(&self) -> u32 {
        let processors = || thread::available_parallelism().map_or(1, |count| count.get() as u32);
        self.threads.map_or_else(processors, NonZeroU32::get)
    }

    /// A line for each key that has no effect.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warning = |key| format!("warning: [package.metadata.fortanix-sgx] has no key {key:?}");
        self.unknown.keys().map(warning)
    }

    fn parse(manifest: &str) -> Result<Self> {
        // The error repeats its line, which in a wrong file can have any length.
        let brief = |error: toml::de::Error| anyhow!("{:.600}", error.to_string());
        let Manifest { package } = toml::from_str(manifest).map_err(brief)?;
        let metadata = package
            .context("it has no [package]; name a package's manifest")?
            .metadata;
        let settings = Self {
            folders: metadata.nestedsgx,
            ..metadata.settings
        };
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
            assert_eq!(found.threads() as usize, processors.get());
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
            threads: NonZeroU32::new(3),
            ssaframesize: 2.try_into().unwrap(),
            debug: false,
            runner: Some("a b".into()),
            unknown: [("heap_size".into(), IgnoredAny)].into(),
            folders: Folders::default(),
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

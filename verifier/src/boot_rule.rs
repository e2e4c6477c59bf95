//! What a policy says of the guest's boot, and what a verdict says of it.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::{Hex, Name};

/// Describes an accepted boot, as `nestedsgx measure --tpm` prints it. The fields are the keys of a
/// `[[boot]]` table of the policy file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
#[non_exhaustive]
pub struct BootRule {
    /// What a verdict calls this boot.
    pub name: Option<Name>,
    /// The kernel's Authenticode digest with SHA-256, which is how UEFI firmware measures a program.
    pub kernel: Hex<32>,
    /// The SHA-256 of the initrd. If this is not set, the guest must have booted without one.
    pub initrd: Option<Hex<32>>,
    /// The kernel's command line, as QEMU's `-append` takes it.
    pub command_line: CommandLine,
    /// PCR 1, which covers the host's ACPI tables. If this is not set, any tables are accepted.
    pub pcr1: Option<Hex<32>>,
    /// Whether the kernel must be locked, and the monitor must have seen no violation.
    #[serde(default)]
    pub locked: bool,
}

impl BootRule {
    /// A rule that has no name, and accepts any ACPI tables and a kernel that is not locked.
    pub fn new(kernel: Hex<32>, initrd: Option<Hex<32>>, command_line: CommandLine) -> Self {
        Self {
            name: None,
            kernel,
            initrd,
            command_line,
            pcr1: None,
            locked: false,
        }
    }
}

/// A kernel command line: up to 2,000 characters of printable ASCII, without `initrd=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine(String);

impl FromStr for CommandLine {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The stub of Linux 6.12 does not measure a file that this option names.
        if text.contains("initrd=") {
            return Err(
                "leave initrd= out of the command line: the loader adds it for the initrd that is measured",
            );
        }
        let is_plain = text
            .bytes()
            .all(|byte| byte == b' ' || byte.is_ascii_graphic());
        (is_plain && text.len() <= 2000)
            .then(|| Self(text.into()))
            .ok_or("a command line is up to 2000 characters of printable ASCII, on one line")
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A boot that the TPM has vouched for and the policy has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Boot {
    /// The first rule that it meets.
    pub rule: BootRule,
    /// PCRs 0 to 9 of the SHA-256 bank.
    pub pcrs: [Hex<32>; 10],
    /// The TPM's endorsement key as a TPMT_PUBLIC, to which secrets for this VM can be encrypted.
    pub endorsement_key: Vec<u8>,
}

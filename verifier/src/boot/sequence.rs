//! What OVMF and Linux's EFI stub measure in a boot with one kernel, and the comparison of that with
//! the policy. Nothing here assumes that the image's loader has run: the host can have OVMF measure
//! it, and then start the kernel from a disk.

use sha2::{Digest as _, Sha256};

use super::event_log::Events;
use super::{Digest, Evidence, extend};
use crate::identity::{Test, any_rule, equal, same};
use crate::lock::Status;
use crate::{BootRule, Hex, Link, Reason, Refusal};

/// The PCR for the host's ACPI tables and for the firmware's boot options.
const CONFIGURATION: usize = 1;
/// The PCR for UEFI drivers from outside OVMF, such as option ROMs.
const DRIVERS: usize = 2;
/// The PCR for UEFI applications, such as the kernel.
const APPLICATIONS: usize = 4;
/// The PCR for the kernel's command line and initrd.
const STUB: usize = 9;

/// What the loader puts before the command line if there is an initrd.
const INITRD_OPTION: &str = "initrd=initrd ";

fn digest(bytes: impl AsRef<[u8]>) -> Digest {
    Hex(Sha256::digest(bytes).into())
}

/// The stub measures its load options as a string of UTF-16.
fn options_digest(options: &str) -> Digest {
    let units = options.encode_utf16().chain([0]);
    digest(Vec::from_iter(units.flat_map(u16::to_le_bytes)))
}

struct Measured {
    kernel: Digest,
    options: Option<Digest>,
    initrd: Option<Digest>,
}

impl Measured {
    fn from(events: &Events, evidence: &Evidence) -> Result<Self, Refusal> {
        let refuse = |message: &str| Refusal::new(Reason::UnexpectedBootPath, Link::Boot, message);
        let (calling, separator) = (
            digest("Calling EFI Application from Boot Option"),
            digest([0; 4]),
        );
        if events[DRIVERS] != [separator] {
            return Err(refuse(
                "the firmware has run a driver or an option ROM of the host's",
            ));
        }
        let (loader, kernel) = match events[APPLICATIONS][..] {
            [loader, first, second, kernel] if [first, second] == [calling, separator] => {
                (loader, kernel)
            }
            _ => {
                return Err(refuse("the firmware has not started just one kernel, given by --kernel")
                    .hint("A policy cannot name a disk's boot loader. Start the VM with --kernel and --initrd."));
            }
        };
        // The TPM has recorded the digest of the image's own loader, and the PCRs before any code of
        // an initrd could add missing events to them.
        const AT_POWER_ON: Digest = Hex([0xFF; 32]);
        let recorded = [&loader, &evidence.pcrs[APPLICATIONS], &evidence.pcrs[STUB]];
        if evidence.pcr17 != recorded.into_iter().fold(AT_POWER_ON, extend) {
            return Err(refuse(
                "the image's loader did not come first, or PCR 4 or 9 was extended after the kernel took over",
            ));
        }
        let stub = &events[STUB];
        if stub.len() > 2 {
            return Err(refuse(
                "PCR 9 has more than the command line and the initrd",
            ));
        }
        let [options, initrd] = [0, 1].map(|index| stub.get(index).copied());
        Ok(Self {
            kernel,
            options,
            initrd,
        })
    }

    fn tests(&self, rule: &BootRule, evidence: &Evidence, lock: Option<Status>) -> [Test; 6] {
        let prefix = rule.initrd.map_or("", |_| INITRD_OPTION);
        let found = match evidence.proc_cmdline.strip_prefix(prefix) {
            Some(text) if Some(options_digest(&evidence.proc_cmdline)) == self.options => {
                text.into()
            }
            _ => self.options.map_or("none".into(), |it| {
                format!("one whose load options have the SHA-256 {it}")
            }),
        };
        let command_line = Test {
            holds: Some(options_digest(&format!("{prefix}{}", rule.command_line))) == self.options,
            reason: Reason::CommandLineMismatch,
            field: "command line",
            expected: rule.command_line.to_string(),
            found,
        };
        let violations = lock.map_or(0, |status| status.violations.get());
        [
            same(
                Reason::KernelMismatch,
                "kernel",
                Some(rule.kernel),
                Some(self.kernel),
            ),
            same(Reason::InitrdMismatch, "initrd", rule.initrd, self.initrd),
            command_line,
            equal(
                Reason::Pcr1Mismatch,
                "PCR 1, which covers the ACPI tables",
                rule.pcr1,
                evidence.pcrs[CONFIGURATION],
            ),
            equal(
                Reason::NotLocked,
                "state of the kernel",
                rule.locked.then_some("locked"),
                lock.map_or("not locked", |_| "locked"),
            ),
            equal(
                Reason::LockViolated,
                "count of violations of the kernel lock",
                rule.locked.then_some(0),
                violations,
            ),
        ]
    }
}

/// Returns the first of the rules that the boot meets.
pub(super) fn check<'a>(
    events: &Events,
    evidence: &Evidence,
    lock: Option<Status>,
    rules: &'a [BootRule],
) -> Result<&'a BootRule, Refusal> {
    if rules.is_empty() {
        let message = "the policy does not say which kernel, initrd and command line to expect";
        return Err(Refusal::new(Reason::NoExpectedBoot, Link::Boot, message)
            .hint("`nestedsgx measure --tpm` prints a policy from the files."));
    }
    let measured = Measured::from(events, evidence)?;
    let index = any_rule(
        Link::Boot,
        rules
            .iter()
            .map(|rule| measured.tests(rule, evidence, lock)),
    )?;
    Ok(&rules[index])
}

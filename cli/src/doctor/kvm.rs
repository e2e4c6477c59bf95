//! What a real host needs: SEV-SNP from the processor up, and KVM and QEMU with planes.

use std::io::ErrorKind;

use anyhow::{Result, bail};
use snp::cpuid::LEAF_SEV;
use snp::vmsa::SevFeatures;

use super::{Findings, Probe};
use crate::finding::Finding;
use crate::image::VmsaPlace;

/// The first Linux whose KVM runs SNP guests.
const SNP_KERNEL: (u32, u32) = (6, 11);
/// The first on which COCONUT-SVSM's branch has planes.
const PLANES_KERNEL: (u32, u32) = (7, 1);
/// The first QEMU on which COCONUT-SVSM's branch wants the VMSA in RAM.
const VMSA_IN_RAM_QEMU: (u32, u32) = (11, 1);
/// That of every EPYC with SNP so far.
const USUAL_C_BIT: u32 = 51;

const GET_KERNEL: &str =
    "Boot COCONUT-SVSM's host kernel (github.com/coconut-svsm/linux), which has KVM planes.";
const GET_QEMU: &str = "Build COCONUT-SVSM's QEMU (github.com/coconut-svsm/qemu) with --enable-igvm, and name it with NESTEDSGX_QEMU.";

/// The processor comes first.
pub fn check(probe: &impl Probe) -> Findings {
    let mut findings = host(probe);
    findings.push(("image", image(probe)));
    findings.push(("certificates", super::certificates(probe)));
    findings
}

/// Fails with the first thing that keeps this host from launching any image.
pub fn require(probe: &impl Probe) -> Result<()> {
    match host(probe).iter().find(|(_, finding)| finding.has_failed()) {
        Some((_, finding)) => bail!(
            "--host kvm cannot work here: {} `nestedsgx doctor --host kvm` lists all that is missing.",
            finding.sentence()
        ),
        None => Ok(()),
    }
}

/// The position of the C-bit, which QEMU wants to be told.
pub fn c_bit(probe: &impl Probe) -> u32 {
    match probe.cpuid(LEAF_SEV).ebx & 0x3F {
        0 => USUAL_C_BIT,
        position => position,
    }
}

/// A warning if this QEMU is likely to want the VMSA in the other place. No interface tells.
/// `name` is that of the installed image which the advice should start from, less its ending.
pub fn misfit(
    place: VmsaPlace,
    name: &str,
    qemu: (u32, u32),
    probe: &impl Probe,
) -> Option<Finding> {
    match (place, qemu >= VMSA_IN_RAM_QEMU) {
        (VmsaPlace::Fixed, true) => {
            let installed = probe.image().map(|(path, _)| path).unwrap_or_default();
            let other = installed.with_file_name(format!("{name}-vmsa-in-ram.igvm"));
            Some(Finding::warning(
                "from QEMU 11.1 on, this image gets another measurement than `nestedsgx measure` prints",
                format!("Measure, sign and run {other:?} instead."),
            ))
        }
        (VmsaPlace::InRam, false) => Some(Finding::warning(
            "before version 11.1, QEMU refuses an image with its VMSA in RAM",
            format!("Measure, sign and run {name}.igvm instead."),
        )),
        _ => None,
    }
}

fn host(probe: &impl Probe) -> Findings {
    vec![
        ("cpu", cpu(probe)),
        ("kernel", kernel(probe)),
        ("firmware", firmware(probe)),
        ("kvm", kvm(probe)),
        ("qemu", qemu(probe)),
    ]
}

fn cpu(probe: &impl Probe) -> Finding {
    const HYPERVISOR: u32 = 1 << 31;
    const SNP_AND_VMPL: u32 = 0b11 << 4;
    const ADVICE: &str =
        "It takes an AMD EPYC of the third generation (Milan) or later, on bare metal.";
    let name = probe.cpuinfo("model name");
    if probe.cpuid(1).ecx & HYPERVISOR != 0 {
        Finding::failed(format!("this machine ({name}) is itself a VM"), ADVICE)
    } else if probe.cpuid(LEAF_SEV).eax & SNP_AND_VMPL != SNP_AND_VMPL {
        Finding::failed(format!("{name} has no SEV-SNP"), ADVICE)
    } else {
        Finding::ok(name)
    }
}

fn kernel(probe: &impl Probe) -> Finding {
    match probe.kernel() {
        (release, version) if version < SNP_KERNEL => {
            Finding::failed(format!("Linux {release} cannot run SNP guests"), GET_KERNEL)
        }
        (release, version) if version < PLANES_KERNEL => Finding::warning(
            format!("Linux {release} is older than KVM planes"),
            GET_KERNEL,
        ),
        (release, _) => Finding::ok(format!("Linux {release}")),
    }
}

fn firmware(probe: &impl Probe) -> Finding {
    if probe.kernel().1 < SNP_KERNEL {
        return Finding::skipped("this kernel does not tell");
    }
    // Linux takes the flag away unless the BIOS has set the RMP up.
    if !probe
        .cpuinfo("flags")
        .split(' ')
        .any(|flag| flag == "sev_snp")
    {
        return Finding::failed(
            "SEV-SNP is switched off",
            "In the BIOS, enable SMEE, SEV-SNP, RMP coverage of all memory and the IOMMU.",
        );
    }
    // The ASIDs below this one are those of SEV-ES and SNP guests.
    let asids = probe.cpuid(LEAF_SEV).edx.saturating_sub(1);
    if asids == 0 {
        return Finding::failed(
            "no ASID is set aside for SNP guests",
            "In the BIOS, raise the SEV-ES ASID space limit above 1.",
        );
    }
    let missing = "Run `modprobe ccp`; `dmesg | grep -i sev` says why the firmware did not start.";
    device(probe, "/dev/sev", missing, "Run as root.")
        .unwrap_or_else(|| Finding::ok(format!("SEV-SNP is on, with {asids} ASIDs")))
}

fn kvm(probe: &impl Probe) -> Finding {
    let missing = "Enable SVM in the BIOS, and run `modprobe kvm_amd`.";
    if let Some(failure) = device(
        probe,
        "/dev/kvm",
        missing,
        "Run as root, or join the group kvm.",
    ) {
        return failure;
    }
    if probe
        .read("/sys/module/kvm_amd/parameters/sev_snp")
        .as_deref()
        != Some("Y")
    {
        return Finding::failed(
            "KVM offers no SNP guests",
            "Load kvm_amd with sev_snp=1, and boot without iommu=pt; `dmesg | grep -i sev` says more.",
        );
    }
    // The number of KVM_CAP_PLANES differs from branch to branch, so it cannot be asked for.
    let offered = SevFeatures::from_bits_retain(probe.vmsa_features().unwrap_or(0));
    if !offered.contains(SevFeatures::RESTRICTED_INJECTION) {
        Finding::failed(
            "KVM lacks restricted injection, which comes with planes",
            GET_KERNEL,
        )
    } else if !offered.contains(SevFeatures::DEBUG_SWAP) {
        Finding::failed(
            "KVM does not offer debug swap",
            "Load kvm_amd with debug_swap=1.",
        )
    } else {
        Finding::ok("SNP guests, with restricted injection and debug swap")
    }
}

/// Why the device does not open, if it does not.
fn device(probe: &impl Probe, path: &str, if_missing: &str, if_forbidden: &str) -> Option<Finding> {
    let error = probe.open(path).err()?;
    let advice = match error.kind() {
        ErrorKind::PermissionDenied => if_forbidden,
        _ => if_missing,
    };
    Some(Finding::failed(format!("{path}: {error}"), advice))
}

fn qemu(probe: &impl Probe) -> Finding {
    const NEEDED: [(&str, &str); 3] = [
        ("sev-snp-guest", "SEV-SNP"),
        ("igvm-cfg", "IGVM"),
        ("device-plane=", "planes"),
    ];
    let qemu = match probe.qemu() {
        Ok(qemu) => qemu,
        Err(error) => return Finding::failed(format!("{error:#}"), GET_QEMU),
    };
    let name = format!("QEMU {}.{}", qemu.version.0, qemu.version.1);
    let lacks = NEEDED.iter().filter(|(word, _)| !qemu.lists.contains(word));
    match Vec::from_iter(lacks.map(|(_, feature)| *feature)).join(" and ") {
        lacks if lacks.is_empty() => Finding::ok(format!("{name}, with IGVM and planes")),
        lacks => Finding::failed(format!("{name} lacks {lacks}"), GET_QEMU),
    }
}

fn image(probe: &impl Probe) -> Finding {
    match probe.image() {
        Ok((path, place)) => (probe.qemu().ok())
            .and_then(|qemu| misfit(place, "nestedsgx", qemu.version, probe))
            .unwrap_or_else(|| Finding::ok(format!("{path:?} keeps the loader's rules"))),
        Err(error) => Finding::failed(format!("{error:#}"), "Build or install NestedSGX again."),
    }
}

//! What a guest needs: SEV-SNP, the monitor beneath Linux, and the driver in it.

use std::io::ErrorKind;

use nestedsgx_client::Device;
use snp::cpuid::LEAF_SEV;

use super::{Findings, Probe};
use crate::Size;
use crate::finding::Finding;

/// Linux has this file in an SNP guest, from the version on that can run under an SVSM.
const VMPL: &str = "/sys/devices/system/cpu/sev/vmpl";
const LOADED: &str = "/sys/module/nestedsgx/initstate";
const BOOT_THE_IMAGE: &str =
    "Start this VM from nestedsgx.igvm, as `nestedsgx run` does with --kernel or --disk.";

/// Whether the machine is a VM with SEV-SNP.
pub fn is_snp_guest(probe: &impl Probe) -> bool {
    const HYPERVISOR: u32 = 1 << 31;
    const SNP: u32 = 1 << 4;
    let by_cpuid = probe.cpuid(1).ecx & HYPERVISOR != 0 && probe.cpuid(LEAF_SEV).eax & SNP != 0;
    probe.read(VMPL).is_some() || by_cpuid
}

/// Whether an SNP guest runs on the emulator. QEMU's software processor has no SNP of its own.
pub fn is_emulated(probe: &impl Probe) -> bool {
    probe.cpuinfo("model name").contains("QEMU TCG")
}

pub(super) fn check(probe: &impl Probe) -> Findings {
    let monitor = monitor(probe);
    let has_monitor = !monitor.has_failed();
    let mut findings = vec![
        ("cpu", cpu(probe)),
        ("kernel", kernel(probe)),
        ("monitor", monitor),
    ];
    if has_monitor {
        findings.push(("nosgx", nosgx(probe)));
        findings.push(("driver", driver(probe)));
        findings.push(("certificates", super::certificates(probe)));
    } else {
        findings.push((
            "driver",
            Finding::skipped("without the monitor it refuses to load"),
        ));
    }
    findings
}

fn cpu(probe: &impl Probe) -> Finding {
    if !is_snp_guest(probe) {
        Finding::failed(
            "this machine is not an SEV-SNP guest",
            "`nestedsgx run` starts one on any machine, on the emulator.",
        )
    } else if is_emulated(probe) {
        Finding::ok("an SEV-SNP guest on the emulator, which gives no confidentiality")
    } else {
        Finding::ok(format!(
            "an SEV-SNP guest on {}",
            probe.cpuinfo("model name")
        ))
    }
}

fn kernel(probe: &impl Probe) -> Finding {
    match probe.kernel() {
        (release, version) if version < (6, 12) => Finding::failed(
            format!("Linux {release} is older than the driver allows"),
            "Boot Linux 6.12 or later, with CONFIG_AMD_MEM_ENCRYPT.",
        ),
        (release, _) => Finding::ok(format!("Linux {release}")),
    }
}

fn monitor(probe: &impl Probe) -> Finding {
    const LEAF_SGX: u32 = 0x12;
    const SGX1_AND_SGX2: u32 = 0b11;
    match probe.read(VMPL).as_deref() {
        None => Finding::failed("Linux knows of no SVSM", BOOT_THE_IMAGE),
        Some("0") => Finding::failed("Linux runs at VMPL0, so there is no SVSM", BOOT_THE_IMAGE),
        Some(vmpl) if probe.cpuid(LEAF_SGX).eax & SGX1_AND_SGX2 != SGX1_AND_SGX2 => {
            Finding::failed(
                format!("Linux runs at VMPL{vmpl}, under an SVSM that offers no SGX"),
                BOOT_THE_IMAGE,
            )
        }
        Some(vmpl) => Finding::ok(format!(
            "Linux runs at VMPL{vmpl}, under an SVSM that offers SGX"
        )),
    }
}

fn nosgx(probe: &impl Probe) -> Finding {
    let line = probe.read("/proc/cmdline").unwrap_or_default();
    // What follows two dashes is for init.
    let mut parameters = line.split_whitespace().take_while(|&word| word != "--");
    if parameters.any(|word| word == "nosgx") {
        Finding::ok("it is on the kernel's command line")
    } else if probe.read(LOADED).is_some() {
        Finding::skipped("this kernel has let the driver load without it")
    } else {
        Finding::failed(
            "it is not on the kernel's command line, so Linux's own SGX driver may take the EPC",
            "Add nosgx to GRUB_CMDLINE_LINUX in /etc/default/grub, run update-grub and restart.",
        )
    }
}

/// Whether this user can run enclaves through the driver.
pub fn driver(probe: &impl Probe) -> Finding {
    if probe.read(LOADED).is_none() {
        return Finding::failed(
            "the module nestedsgx is not loaded",
            "Install nestedsgx-dkms and run `modprobe nestedsgx`. If it refuses, `dmesg | grep nestedsgx` says why.",
        );
    }
    for device in ["/dev/sgx_enclave", Device::PATH] {
        if let Err(error) = probe.open(device) {
            let advice = match error.kind() {
                ErrorKind::PermissionDenied => {
                    "Join the group sgx, to which nestedsgx-guest's udev rules give it."
                }
                _ => "In a container, pass the device in.",
            };
            return Finding::failed(format!("{device}: {error}"), advice);
        }
    }
    if is_dev_noexec(&probe.read("/proc/self/mounts").unwrap_or_default()) {
        return Finding::failed(
            "/dev is mounted noexec, so an enclave's code cannot be mapped",
            "Run `mount -o remount,exec /dev`.",
        );
    }
    match probe.status() {
        Ok(status) => {
            let [major, minor, patch] = status.monitor.version;
            let epc = Size(u64::from(status.monitor.epc_pages) * snp::PAGE_SIZE);
            Finding::ok(format!(
                "it reaches monitor {major}.{minor}.{patch}, with an EPC of {epc}"
            ))
        }
        Err(error) => Finding::failed(
            format!("it does not answer: {error}"),
            "`dmesg | grep nestedsgx` may say why.",
        ),
    }
}

fn is_dev_noexec(mounts: &str) -> bool {
    let options = mounts.lines().rev().find_map(|line| {
        let fields = Vec::from_iter(line.split(' '));
        (fields.get(1) == Some(&"/dev")).then(|| fields.get(3).copied())?
    });
    options.is_some_and(|options| options.split(',').any(|option| option == "noexec"))
}

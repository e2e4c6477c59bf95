//! Stock Linux on the monitor.

use system_tests::Guest;

fn linux_runs_at_vmpl2(cpus: usize) {
    let mut guest = Guest::shared(cpus);
    let log = guest.succeed("dmesg");
    assert!(log.contains("SNP running at VMPL2"), "{log}");
    assert_eq!(guest.succeed("nproc"), format!("{cpus}\n"));
    assert_eq!(guest.status()["vmpl"], 2);
}

#[test]
fn linux_runs_at_vmpl2_on_one_vcpu() {
    linux_runs_at_vmpl2(1);
}

#[test]
fn linux_runs_at_vmpl2_on_two_vcpus() {
    linux_runs_at_vmpl2(2);
}

#[test]
fn linux_runs_at_vmpl2_on_four_vcpus() {
    linux_runs_at_vmpl2(4);
}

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

/// Any CPU of QEMU that loads FPU state rewrites, without a lock, the word in which QEMU's first
/// CPU keeps its nested paging state. The emulator must not be caught by that.
#[test]
fn reloading_the_fpu_on_one_vcpu_does_not_disturb_another() {
    let load = env!("CARGO_BIN_EXE_processor-load");
    Guest::shared(2).succeed(&format!(
        "for cpu in 0 1; do
             taskset -c $((1 - cpu)) {load} fldenv &
             taskset -c $cpu {load} cpuid 20000
             kill $!
         done"
    ));
}

//! A guest with a log, which locks itself and then has an intruder in its kernel.

use std::fs;

use serde_json::{Value, json};
use system_tests::eventually;

use crate::log::{Vm, common, of_kind};

/// The cases of `bad-kernel` that run here. The first runs before the lock too, and the last ends the VM.
pub const CASES: &[&str] = &[
    "an_enclave_can_write_the_kernels_code_only_until_it_is_locked",
    "no_call_takes_an_address_in_locked_code",
    "a_locked_kernel_is_patched_only_at_its_sites_and_only_with_their_values",
    "a_locked_kernel_cannot_be_locked_anew",
    "use_up_the_grace",
];

/// The parameters of `tests/guest/intruder`, and the access that each needs. Each runs on a vCPU
/// of its own, since the monitor reports a vCPU once.
const ATTEMPTS: [(&str, &str); 3] = [
    ("run_validated", "run"),
    ("run_data", "run"),
    ("write_code", "write"),
];
const INTRUDER: &str = "/sys/module/intruder/parameters";

#[track_caller]
fn pass(vm: &Vm, program: &str, case: &str) {
    let script =
        format!(r#"LOCK='nestedsgx lock --grace 3600 >&2' "$BUILD/tests/{program}" {case}"#);
    assert_eq!(vm.succeed(&script), format!("ok {case}\n"));
}

#[track_caller]
fn refusal(vm: &Vm, script: &str) -> String {
    vm.start(script).finish().expect_status(1).errors()
}

fn status(vm: &Vm) -> Value {
    serde_json::from_str::<Value>(&vm.succeed("nestedsgx status --json")).unwrap()["lock"].take()
}

#[test]
fn what_works_in_an_open_kernel_is_stopped_and_reported_in_a_locked_one() {
    // With preemption, a vCPU on which an attempt is stuck still runs its other tasks.
    let vm = Vm::boot(&["--cpus=4", "--kernel-arg=preempt=full"]);
    vm.succeed(r#"for module in intruder bad_kernel; do insmod "$BUILD/tests/$module.ko"; done"#);
    obstacles_are_named_and_nothing_changes(&vm);
    for (attempt, _) in ATTEMPTS {
        vm.succeed(&format!("echo >{INTRUDER}/{attempt}"));
    }
    pass(&vm, "bad-kernel", CASES[0]);

    vm.succeed(&format!(
        "nestedsgx log start --key {} --size 2M",
        common("key.pub")
    ));
    // Linux frees the programs of an earlier case a little later.
    eventually("the check", || {
        (vm.start("nestedsgx lock --check").finish().status == Some(0)).then_some(())
    });
    pass(
        &vm,
        "lock-cases",
        "old_programs_outlive_the_lock_and_new_ones_are_interpreted",
    );
    assert!(
        vm.succeed("nestedsgx lock")
            .starts_with("the kernel is locked already: ")
    );
    assert!(refusal(&vm, "nestedsgx lock --grace 5").contains("keeps its grace of 3600 seconds"));

    let (last, others) = CASES.split_last().unwrap();
    others.iter().for_each(|case| pass(&vm, "bad-kernel", case));
    let first_violation = each_attempt_is_stuck_and_recorded(&vm);

    vm.start(&format!(r#""$BUILD/tests/bad-kernel" {last}"#))
        .finish()
        .expect_status(125);
    let console = fs::read_to_string(vm.path("boot.log")).unwrap();
    assert!(
        console.contains(&format!(
            "svsm: fatal: the kernel is locked, and {first_violation}"
        )),
        "{console}"
    );
}

fn obstacles_are_named_and_nothing_changes(vm: &Vm) {
    let errors = refusal(
        vm,
        "mount -t tracefs tracefs /sys/kernel/tracing; cd /sys/kernel/tracing
         trap 'echo nop >current_tracer; : >kprobe_events' EXIT
         echo 'p:probe vfs_mknod' >kprobe_events; echo vfs_mknod >set_ftrace_filter; echo function >current_tracer
         nestedsgx lock",
    );
    assert_eq!(
        errors,
        "nestedsgx: cannot lock the kernel:\n  there is a kprobe at vfs_mknod; remove it\n  \
         ftrace calls function_trace_call; stop that tracer or live patch\n"
    );
    assert!(refusal(vm, "setpriv --reuid 7 nestedsgx lock").contains("takes root"));
    pass(
        vm,
        "lock-cases",
        "programs_that_linux_would_patch_are_obstacles",
    );
    vm.succeed("test ! -e /sys/module/nestedsgx_lock");
    assert!(status(vm).is_null());
}

/// Returns the words for the first violation.
fn each_attempt_is_stuck_and_recorded(vm: &Vm) -> String {
    let mut expected = Vec::new();
    let _stuck = Vec::from_iter((1..).zip(ATTEMPTS).map(|(vcpu, (attempt, access))| {
        let address = vm.succeed(&format!("cat {INTRUDER}/{attempt}"));
        expected.push(json!([access, address.trim(), vcpu, 0]));
        let process = vm.start(&format!(
            "taskset -c {vcpu} sh -c 'echo >{INTRUDER}/{attempt}'"
        ));
        // The status does not make the monitor look, so this waits for the guest's own watches.
        eventually(attempt, || (status(vm)["violations"] == vcpu).then_some(()));
        process
    }));

    assert_eq!(vm.collect()["trusted"], true);
    let records = crate::log::json_lines(&vm.show(&["store", "--json"]).text());
    let [lock] = Vec::from_iter(of_kind(&records, "lock"))[..] else {
        panic!("{records:?}");
    };
    assert_eq!(
        (&lock["grace"], &lock["sites"]),
        (&json!(3600), &status(vm)["sites"])
    );
    let violations = Vec::from_iter(of_kind(&records, "violation"));
    let fields =
        |record: &&Value| json!(["access", "address", "vcpu", "ring"].map(|name| &record[name]));
    assert_eq!(Vec::from_iter(violations.iter().map(fields)), expected);
    let [address, rip] = ["address", "rip"].map(|name| violations[0][name].as_str().unwrap());
    format!("ring 0 of vCPU 1 has tried to run {address} at RIP {rip}")
}

//! The driver, as seen by the programs of `tests/guest`.

use system_tests::Guest;

/// Runs a script that must succeed and leave the kernel with nothing to complain of.
#[track_caller]
pub fn succeed_quietly(guest: &mut Guest, script: &str) -> String {
    const TROUBLE: [&str; 5] = ["WARNING:", "BUG:", "Oops", "Call Trace:", "detected stall"];
    let output = guest.succeed(script);
    let log = guest.succeed("dmesg --level emerg,alert,crit,err,warn");
    let is_trouble = |line: &&str| {
        TROUBLE.iter().any(|word| line.contains(word))
            || line.contains("nestedsgx:") && !line.contains("taints kernel")
    };
    assert_eq!(log.lines().find(is_trouble), None, "{log}");
    output
}

#[test]
fn all_of_linuxs_sgx_selftests_pass() {
    let mut guest = Guest::boot(&["--epc", "32M"]);
    // Their own time limits, of up to 900 s, end a hang.
    guest.succeed(
        "(cd $BUILD/tests/sgx-selftests; ./test_sgx || true; echo ended) >/tmp/selftests 2>&1 &",
    );
    let output = loop {
        let output = succeed_quietly(&mut guest, "sleep 5; cat /tmp/selftests");
        if output.ends_with("ended\n") {
            break output;
        }
    };
    let totals = "# Totals: pass:16 fail:0 xfail:0 xpass:0 skip:0 error:0";
    assert!(output.lines().any(|line| line == totals), "{output}");
}

#[test]
fn threads_work_on_four_vcpus() {
    let script = r#""$BUILD/tests/driver-cases" threads_share_enclaves_across_cpus \
        a_spinning_thread_follows_a_remapped_buffer killing_an_endless_loop_returns_the_epc"#;
    succeed_quietly(&mut Guest::shared(4), script);
}

#[test]
fn endless_loops_can_be_killed_on_one_vcpu() {
    let script = r#""$BUILD/tests/driver-cases" killing_an_endless_loop_returns_the_epc"#;
    succeed_quietly(&mut Guest::shared(1), script);
}

#[test]
fn the_driver_unloads_when_unused_and_loads_again() {
    let script = r#"
        (exec 3</dev/sgx_enclave; ! rmmod nestedsgx)
        "$BUILD/tests/driver-cases" registers_survive_ticks
        rmmod nestedsgx
        find /dev -name 'sgx_*' -o -name nestedsgx
        insmod "$BUILD/lib/nestedsgx/nestedsgx.ko"
        chmod 666 /dev/sgx_enclave /dev/sgx_provision /dev/nestedsgx
        "$BUILD/tests/driver-cases" registers_survive_ticks"#;
    let output = succeed_quietly(&mut Guest::shared(2), script);
    assert_eq!(output, "ok registers_survive_ticks\n".repeat(2));
}

#[test]
fn the_driver_refuses_a_machine_without_snp() {
    let mut guest = Guest::plain();
    let errors = guest
        .run(r#"insmod "$BUILD/lib/nestedsgx/nestedsgx.ko""#)
        .expect_status(1)
        .errors();
    assert!(errors.contains("No such device"), "{errors}");
    let log = guest.succeed("dmesg");
    assert!(
        log.contains("nestedsgx: this machine is not an SEV-SNP guest"),
        "{log}"
    );
    assert_eq!(guest.succeed("find /dev -name '*sgx*'"), "");
}

#[test]
fn the_guest_kernel_cannot_read_the_epc() {
    let mut guest = Guest::boot(&["--cpus", "1"]);
    let base = guest.status()["epc"]["base"].as_u64().unwrap();
    guest
        .crash(r#"insmod "$BUILD/tests/epc_reader.ko""#)
        .expect_failure(&format!("VMPL violation: VMPL2 may not read {base:#x}"));
}

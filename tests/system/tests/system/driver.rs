//! The driver, as seen by the programs of `tests/guest`.

use std::collections::BTreeSet;
use std::process::Command;

use system_tests::{Guest, Process, build};

/// Runs a script that must succeed and leave the kernel with nothing to complain of.
#[track_caller]
fn succeed_quietly(guest: &mut Guest, script: &str) -> String {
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

/// Makes a test of each name, which it passes to `$run`.
macro_rules! tests {
    ($run:ident: $($name:ident)*) => {
        $(
            #[test]
            fn $name() {
                super::$run(stringify!($name));
            }
        )*
    };
}

fn run_selftest(name: &str) {
    let script = format!(r#"cd "$BUILD/tests/sgx-selftests" && ./test_sgx -r enclave.{name}"#);
    let output = succeed_quietly(&mut Guest::shared(2), &script);
    let passed = format!("ok 1 enclave.{name}");
    assert!(output.lines().any(|line| line == passed), "{output}");
}

/// Linux's own SGX1 cases, but for `unclobbered_vdso_oversubscribed`, which needs paging.
mod selftests {
    tests! { run_selftest:
        unclobbered_vdso
        clobbered_vdso
        clobbered_vdso_and_user_function
        tcs_entry
        pte_permissions
    }
}

fn run_case(name: &str) {
    let script = format!(r#""$BUILD/tests/driver-cases" {name}"#);
    let output = succeed_quietly(&mut Guest::shared(2), &script);
    assert_eq!(output, format!("ok {name}\n"));
}

/// Also lists the names, so that a case cannot be forgotten here.
macro_rules! cases {
    ($($name:ident)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        tests! { run_case: $($name)* }
    };
}

mod cases {
    cases! {
        // entry.c
        registers_pass_through_enclu
        registers_pass_through_ioctl
        registers_survive_ticks
        a_call_by_ioctl_takes_one_round_trip_and_no_trap
        entry_ioctl_errors
        a_call_by_ioctl_goes_on_after_signals
        a_cpu_timer_interrupts_an_enclave
        a_busy_tcs_cannot_be_entered
        threads_share_enclaves_across_cpus
        the_mapping_decides_which_enclave_is_entered
        // faults.c
        an_invalid_opcode_raises_sigill
        a_breakpoint_without_a_debugger_raises_sigill
        a_division_by_zero_raises_sigfpe
        a_privileged_instruction_raises_sigsegv
        an_unmapped_address_raises_sigsegv
        writing_a_read_only_page_raises_sigsegv
        executing_enclave_data_raises_sigsegv
        reading_a_tcs_raises_sigsegv
        reading_another_enclave_raises_sigsegv
        a_page_that_was_never_added_raises_sigbus
        reading_past_the_end_of_a_file_raises_sigbus
        a_handler_can_mend_a_fault_and_resume
        a_signal_during_a_call_sees_the_aex_state
        a_blocked_or_ignored_fault_kills
        the_vdso_and_the_ioctl_report_exceptions_without_signals
        enclu_refuses_what_is_not_a_usable_tcs
        an_enclave_cannot_be_entered_before_init
        other_leaves_fault_outside_an_enclave
        an_invalid_opcode_at_the_end_of_a_mapping_stays_one
        // memory.c
        a_remapped_buffer_shows_its_new_contents
        a_spinning_thread_follows_a_remapped_buffer
        a_spinning_thread_faults_on_an_unmapped_buffer
        an_enclave_can_be_unloaded_under_a_spinning_thread
        a_child_shares_the_enclave_but_not_private_memory
        pages_that_an_enclave_wrote_are_dirty
        an_enclave_can_grow_the_stack
        a_buffer_takes_one_round_trip_per_64_pages_at_most
        untouched_pages_stay_untouched
        enclave_pages_are_added_and_mapped_in_batches
        // interface.c
        create_errors
        add_pages_errors
        secinfo_errors
        add_pages_counts_what_it_added_before_an_error
        pages_from_a_noexec_mount_are_refused
        a_second_ioctl_at_the_same_time_is_busy
        init_errors
        the_provisioning_key_needs_its_device
        sgx2_ioctls_are_absent
        mmap_errors
        mprotect_errors
        an_early_mapping_gives_no_more_than_the_pages_allow
        // epc.c
        closing_returns_the_epc
        exiting_returns_the_epc
        a_child_returns_its_shadow_tables
        killing_an_endless_loop_returns_the_epc
        running_out_of_epc_is_enomem
        a_miss_in_a_full_epc_is_a_fault_that_can_be_resumed
    }
}

#[test]
fn every_case_has_a_test() {
    let mut list = Command::new(build("tests/driver-cases"));
    let list = Process::start(list.arg("--list")).finish().text();
    let tested: BTreeSet<_> = cases::NAMES.iter().copied().collect();
    assert_eq!(list.lines().collect::<BTreeSet<_>>(), tested);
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

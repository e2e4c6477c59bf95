//! Entry by ioctl, for programs that were built for the vDSO.

use system_tests::Guest;

const PRELOAD: &str = "LD_PRELOAD=/run/nestedsgx/lib/libnestedsgx_entry.so";

/// Runs a script, and returns its output and how many entries it made by ioctl and by trap.
fn counting(guest: &mut Guest, script: &str) -> (String, [u64; 2]) {
    let before = guest.status();
    let output = guest.succeed(script);
    let after = guest.status();
    let made = |counter| {
        let [before, after] = [&before, &after].map(|status| &status["driver"][counter]);
        after.as_u64().unwrap() - before.as_u64().unwrap()
    };
    (output, ["ioctl_entries", "trap_entries"].map(made))
}

#[test]
fn the_library_does_what_the_vdso_does() {
    let mut guest = Guest::shared(2);
    let names = guest.succeed("$BUILD/tests/entry-cases --list");
    let output = guest.succeed("cd $BUILD/tests; ./entry-cases $(./entry-cases --list)");
    let expected: Vec<_> = names.lines().map(|name| format!("ok {name}")).collect();
    assert_eq!(output.lines().collect::<Vec<_>>(), expected);
}

/// They find the function through `getauxval` and the image's hash table.
#[test]
fn linuxs_selftests_pass_without_a_trap() {
    let cases = "unclobbered_vdso clobbered_vdso clobbered_vdso_and_user_function pte_permissions";
    let script = format!(
        "cd $BUILD/tests/sgx-selftests
         for name in {cases}; do {PRELOAD} ./test_sgx -r enclave.$name; done"
    );
    let (output, [ioctls, traps]) = counting(&mut Guest::shared(2), &script);
    for name in cases.split(' ') {
        let passed = format!("ok 1 enclave.{name}");
        assert!(output.lines().any(|line| line == passed), "{output}");
    }
    assert!(ioctls > 0 && traps == 0, "{ioctls} ioctls, {traps} traps");
}

/// Fortanix's runner finds the function through the dynamic linker.
#[test]
fn the_option_of_run_spares_fortanixs_runner_every_trap() {
    let mut guest = Guest::boot(&["--cpus", "1", "--entry", "ioctl"]);
    let hello = "ftxsgx-runner $BUILD/samples/hello.sgxs";
    let (output, [ioctls, traps]) = counting(&mut guest, hello);
    assert!(ioctls > 0 && traps == 0, "{ioctls} ioctls, {traps} traps");

    let (by_trap, [ioctls, traps]) = counting(&mut guest, &format!("LD_PRELOAD= {hello}"));
    assert!(ioctls == 0 && traps > 0, "{ioctls} ioctls, {traps} traps");
    assert_eq!(output.lines().next(), by_trap.lines().next());
}

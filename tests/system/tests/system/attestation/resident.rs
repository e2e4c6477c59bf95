//! A launch that differs from [`home`] only in that it is resident.

use super::samples::{key_keeper, transfer};
use super::sealing::{FIRST, POLICIES, opens_nothing_from_home};
use super::*;

fn boot() -> Vm {
    Vm::boot(&CHIP, &IMAGE, TCB, &["--cpus=1", "--resident"])
}

fn away() -> MutexGuard<'static, Vm> {
    static AWAY: LazyLock<Mutex<Vm>> = LazyLock::new(|| boot().into());
    AWAY.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn quotes_and_the_status_show_the_mode_and_a_policy_can_demand_it() {
    let rules = fs::read_to_string(policy(Some("quote"))).unwrap();
    let demanding = new_file("policy.toml", format!("require_resident = true\n{rules}"));
    for (vm, resident) in [(home as fn() -> _, false), (away, true)] {
        let quote = vm().quote("01");
        assert_eq!(vm().guest.status()["resident"], resident);
        let verdict = verify(&quote, "quote", "01");
        assert_eq!(verdict["trusted"], true, "{verdict:#}");
        assert_eq!(verdict["resident"], resident);

        let verdict = verify_under(&demanding, &quote, "01");
        assert_eq!(verdict["trusted"], resident, "{verdict:#}");
        assert_eq!(verdict["reason"] == "not_resident", !resident);
    }
}

#[test]
fn sealed_data_outlives_a_boot_and_never_crosses_between_the_modes() {
    const FLAGS: usize = 11 + 12;
    let blobs = POLICIES.map(|policy| FIRST.seal(&mut away(), policy));
    let again = &mut boot();
    opens_nothing_from_home(again);
    for (policy, blob) in POLICIES.iter().zip(&blobs) {
        FIRST.opens(again, policy, blob);
        FIRST.is_refused(&mut home(), policy, blob, "SGX_INVALID_CPUSVN");
        // The guest keeps the blob, and so can change the CPUSVN that the enclave asks for.
        let mut changed = hex::decode(blob).unwrap();
        assert_eq!(std::mem::take(&mut changed[FLAGS]), 1);
        FIRST.is_refused(&mut home(), policy, &hex::encode(changed), "MAC mismatch");
    }
}

#[test]
fn the_sample_hands_a_key_into_a_resident_launch_but_not_out_of_one() {
    let (resident, ordinary) = (&mut away(), &mut home());
    let keeper = key_keeper(&[&CHIP]);
    let blob = line(ordinary.guest.run(&format!("{RUNNER} {keeper:?} new")));
    let [sender, receiver] = transfer(&blob, (ordinary, &keeper), (resident, &keeper));
    sender.expect_status(0);
    let [sender, _] = transfer(&line(receiver), (resident, &keeper), (ordinary, &keeper));
    expect_refusal(sender, "not_resident");
}

#[test]
fn run_says_that_an_enclave_does_not_fit() {
    let mut command = run(&*FOLDER, &["--cpus=1", "--resident", "--epc=2M"]);
    command
        .args(RUNNER.split(' '))
        .arg(build("samples/hello.sgxs"));
    let output = Process::start(&mut command).finish();
    assert!(!output.errors().contains("SGX2"), "{output:?}");
    expect_refusal(output, "The enclave does not fit");
}

#[test]
fn run_names_sgx2_after_a_failure_that_the_driver_did_not_see() {
    let output = Process::start(run(&*FOLDER, &["--cpus=1", "--resident"]).arg("false")).finish();
    expect_refusal(output.expect_status(1), "a resident launch has no SGX2");
}

/// This is what `run --resident` meets under a monitor that ignores the request.
#[test]
fn no_program_runs_in_an_ordinary_launch_that_should_be_resident() {
    let options = ["--cpus=1", "--kernel-arg=nestedsgx.expect_resident=1"];
    let output = Process::start(run(&*FOLDER, &options).args(["echo", "ran"])).finish();
    expect_refusal(output.expect_status(125), "the launch is not resident");
}

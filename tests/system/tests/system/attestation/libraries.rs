//! Quotes through the stand-ins for Intel's DCAP libraries and AESM.

use super::quotes::{HELLO, home_with_a_report};
use super::*;

const SAMPLE: &str = "local-attestation";

fn expect_quote_through(client: &str) {
    let mut vm = home_with_a_report();
    let client = format!("$BUILD/tests/stock-clients {client}");
    let script = format!("{client} | cmp - target; {client} report");
    let quote = vm.guest.run(&script).expect_status(0).stdout;
    let verdict = verify(&quote, SAMPLE, HELLO);
    assert_eq!(verdict["trusted"], true, "{verdict:#}");

    let script = format!("{client} <(head -c 432 /dev/zero)");
    expect_refusal(vm.guest.run(&script), "InvalidReport");
}

#[test]
fn aesm_client_gets_a_quote() {
    expect_quote_through("aesm");
}

#[test]
fn dcap_ql_gets_a_quote() {
    expect_quote_through("dcap");
}

#[test]
fn a_program_with_its_own_dcap_libraries_gets_and_verifies_a_quote_with_ours() {
    let mut vm = home_with_a_report();
    let program = "$BUILD/tests/dcap-cases report";
    let mut run_with = |variables: &str| vm.guest.run(&format!("{variables} {program}"));
    let root = format!("NESTEDSGX_TRUST_ROOT={:?}", CHIP.join("ark.pem"));
    let with_policy = |sample| format!("{root} NESTEDSGX_POLICY={:?}", policy(sample));

    let quote = run_with(&with_policy(None)).expect_status(0).stdout;
    assert_eq!(verify(&quote, SAMPLE, HELLO)["trusted"], true);
    expect_refusal(run_with(&with_policy(Some("hello"))), "mrenclave_mismatch");
    expect_refusal(run_with(&root), "cannot read the policy");

    // Without our folder in its path it gets its own, unless ours are preloaded.
    expect_refusal(run_with("LD_LIBRARY_PATH="), "the decoy");
    let preload = "LD_LIBRARY_PATH= LD_PRELOAD=$(echo /run/nestedsgx/lib/libsgx_dcap_*.so.1)";
    run_with(&format!("{} {preload}", with_policy(None))).expect_status(0);
}

//! Every check of the library, on evidence from an emulated chip.

mod boot;
#[path = "../support/boot.rs"]
mod boots;
mod chain;
#[path = "../support/emulator.rs"]
mod emulator;
mod forms;
mod identity;
mod input;
mod log;
#[path = "../support/log.rs"]
mod logs;
#[path = "../support/manifests.rs"]
mod manifests;
mod mode;
mod platform;
mod quote;
mod requirements;
mod services;

use emulator::{AUTHORITY, Evidence, day};
use nestedsgx_verifier::{Claims, Policy, Reason, Refusal, Verifier};

type Outcome = Result<Claims, Refusal>;

/// A verifier that trusts the emulator.
fn verifier() -> Verifier {
    let mut verifier = Verifier::new();
    verifier.trust_root(AUTHORITY.ark()).unwrap();
    verifier
}

/// The policy that unchanged evidence meets, with more TOML after it.
fn policy(more: &str) -> Policy {
    Policy::from_toml((emulator::policy() + more).as_bytes()).unwrap()
}

fn changed(change: impl FnOnce(&mut Evidence)) -> Vec<u8> {
    let mut evidence = Evidence::new();
    change(&mut evidence);
    evidence.quote()
}

fn verify_with(verifier: &Verifier, quote: &[u8]) -> Outcome {
    verifier
        .verify_quote(quote, &policy(""), day(0))
        .into_result()
}

fn verify_under(policy: &Policy, change: impl FnOnce(&mut Evidence)) -> Outcome {
    verifier()
        .verify_quote(&changed(change), policy, day(0))
        .into_result()
}

fn verify(change: impl FnOnce(&mut Evidence)) -> Outcome {
    verify_under(&policy(""), change)
}

#[track_caller]
fn refused(outcome: Outcome, reason: Reason) -> Refusal {
    let refusal = outcome.expect_err("it was trusted");
    assert_eq!(refusal.reason, reason, "{refusal}");
    refusal
}

/// The expected and the found value of a refusal.
#[track_caller]
fn values(outcome: Outcome, reason: Reason) -> [String; 2] {
    let mismatch = refused(outcome, reason)
        .mismatch
        .expect("it names no values");
    [mismatch.expected, mismatch.found]
}

#[test]
fn the_manual_lists_every_reason_code() {
    let manual = concat!(
        include_str!("../../../docs/reference/verifier.md"),
        include_str!("../../../docs/reference/tpm.md"),
        include_str!("../../../docs/reference/log.md")
    );
    for reason in Reason::ALL {
        assert!(
            manual.contains(&format!("`{}`", reason.code())),
            "{reason:?}"
        );
    }
}

#[test]
fn the_manuals_policies_are_valid() {
    let examples: Vec<_> = include_str!("../../../docs/reference/verifier.md")
        .split("```toml")
        .skip(1)
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let text = example.split("```").next().unwrap();
        nestedsgx_verifier::Requirements::from_toml(text.as_bytes()).unwrap();
    }
}

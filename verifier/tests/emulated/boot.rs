//! Evidence of a measured boot.

use nestedsgx_verifier::boot::Evidence;
use nestedsgx_verifier::{Hex, Verdict, input, json};

use super::boots::*;
use super::{Outcome, Policy, Reason, day, emulator, refused, values, verifier};

fn judge_file(file: &[u8], policy: &str) -> Outcome {
    (verifier().verify_boot(file, &BOOT_NONCE, &requirements(policy), day(0))).into_result()
}

fn judge(evidence: &Evidence, policy: &str) -> Outcome {
    judge_file(evidence.to_json().as_bytes(), policy)
}

/// A boot that went otherwise, and whose TPM says so truthfully.
fn booted(change: impl FnOnce(&mut Boot)) -> Outcome {
    let mut boot = Boot::new();
    change(&mut boot);
    judge(&boot.evidence(), &boot_policy())
}

/// The usual boot, with evidence that is changed after it was signed.
fn edited(change: impl FnOnce(&mut Evidence)) -> Outcome {
    let mut evidence = Boot::new().evidence();
    change(&mut evidence);
    judge(&evidence, &boot_policy())
}

fn place_of(boot: &Boot, digest: [u8; 32]) -> usize {
    boot.events
        .iter()
        .position(|event| event.1 == digest)
        .unwrap()
}

#[test]
fn a_trusted_verdict_has_the_first_rule_that_fits_and_the_endorsement_key() {
    let (evidence, policy) = (Boot::new().evidence(), boot_policy());
    let rule = &policy[policy.find("[[boot]]").unwrap()..];
    let others =
        policy.replace(" ro", " rw") + rule + "name = \"first\"\n" + rule + "name = \"second\"\n";
    let boot = judge(&evidence, &others).unwrap().boot.unwrap();
    assert_eq!(boot.rule.name.unwrap().as_str(), "first");
    assert_eq!(
        (boot.pcrs, &*boot.endorsement_key),
        (evidence.pcrs, ENDORSEMENT_KEY)
    );
}

#[test]
fn the_report_must_be_from_vmpl0_of_the_expected_monitor_with_a_tpm() {
    refused(booted(|boot| boot.report.vmpl = 2), Reason::Vmpl);
    refused(
        booted(|boot| boot.report.measurement[0] ^= 1),
        Reason::MeasurementMismatch,
    );
    refused(booted(|boot| boot.has_tpm = false), Reason::NoTpm);
    refused(
        edited(|it| it.cert_chain.clear()),
        Reason::CertificateMissing,
    );
    refused(
        edited(|it| *it.manifest.last_mut().unwrap() ^= 1),
        Reason::ReportDataMismatch,
    );
}

#[test]
fn the_quote_must_be_fresh_from_that_tpm_and_of_those_pcrs() {
    let (file, required) = (
        Boot::new().evidence().to_json(),
        requirements(&boot_policy()),
    );
    let stale = verifier().verify_boot(file.as_bytes(), &[1; 64], &required, day(0));
    assert_eq!(
        values(stale.into_result(), Reason::NonceMismatch),
        ["01".repeat(64), "85".repeat(64)]
    );
    refused(
        booted(|boot| boot.key = emulator::key(4)),
        Reason::TpmMismatch,
    );
    refused(
        edited(|it| *it.tpm_quote.last_mut().unwrap() ^= 1),
        Reason::TpmMismatch,
    );
    refused(edited(|it| it.pcrs[3].0[0] ^= 1), Reason::PcrMismatch);
    refused(edited(|it| it.pcr17.0[0] ^= 1), Reason::PcrMismatch);
    // Root can give PCR 16 any value that it would like PCR 17 to have.
    refused(
        booted(|boot| boot.selection = "ff0301"),
        Reason::PcrMismatch,
    );
}

#[test]
fn the_log_must_replay_and_an_events_type_hides_nothing() {
    const FIRST_EVENT: usize = 65;
    const EVENT_SIZE: usize = 54;
    refused(
        edited(|it| it.event_log[FIRST_EVENT + 14] ^= 1),
        Reason::EventLogMismatch,
    );
    refused(
        edited(|it| it.event_log.truncate(FIRST_EVENT + 13 * EVENT_SIZE)),
        Reason::EventLogMismatch,
    );

    let mut boot = Boot::new();
    boot.events.insert(0, (2, digest("an option ROM")));
    let mut evidence = boot.evidence();
    const NO_ACTION: u8 = 3;
    evidence.event_log[FIRST_EVENT + 4] = NO_ACTION;
    refused(judge(&evidence, &boot_policy()), Reason::EventLogMismatch);
}

#[test]
fn nothing_but_the_kernel_may_have_run() {
    let changes: [fn(&mut Boot); 7] = [
        // An initrd that was not measured adds the genuine one's digest.
        |boot| boot.late = 2,
        |boot| boot.events.insert(0, (2, digest("an option ROM"))),
        |boot| boot.events.push((2, digest("a late driver"))),
        |boot| boot.events.insert(0, (4, digest("a boot loader"))),
        |boot| boot.events.push((4, digest("the UEFI shell"))),
        |boot| boot.events.push((9, INITRD)),
        // Another program in the loader's place could go on to measure the kernel and run something else.
        |boot| {
            let place = place_of(boot, LOADER);
            boot.events[place].1 = digest("an option ROM that is an application");
        },
    ];
    for change in changes {
        refused(booted(change), Reason::UnexpectedBootPath);
    }
}

#[test]
fn each_part_of_the_boot_is_refused_by_its_name() {
    let replace = |old: [u8; 32], new: [u8; 32]| {
        move |boot: &mut Boot| {
            let place = place_of(boot, old);
            boot.events[place].1 = new;
        }
    };
    let other = "ee".repeat(32);
    assert_eq!(
        values(booted(replace(KERNEL, [0xEE; 32])), Reason::KernelMismatch),
        [hex::encode(KERNEL), other.clone()]
    );
    assert_eq!(
        values(booted(replace(INITRD, [0xEE; 32])), Reason::InitrdMismatch)[1],
        other
    );
    let without = booted(|boot| boot.events.retain(|event| event.1 != INITRD));
    assert_eq!(values(without, Reason::InitrdMismatch)[1], "none");

    let (usual, evil) = (
        options(&Boot::new().proc_cmdline),
        "initrd=initrd init=/bin/sh",
    );
    let lying = values(
        booted(replace(usual, options(evil))),
        Reason::CommandLineMismatch,
    );
    assert!(lying[1].ends_with(&hex::encode(options(evil))), "{lying:?}");
    let truthful = booted(|boot| {
        replace(usual, options(evil))(boot);
        boot.proc_cmdline = evil.into();
    });
    assert_eq!(
        values(truthful, Reason::CommandLineMismatch),
        [COMMAND_LINE, "init=/bin/sh"]
    );

    let evidence = Boot::new().evidence();
    let pinned = |pcr: Hex<32>| judge(&evidence, &format!("{}pcr1 = \"{pcr}\"", boot_policy()));
    pinned(evidence.pcrs[1]).unwrap();
    refused(pinned(evidence.pcrs[0]), Reason::Pcr1Mismatch);
}

#[test]
fn a_rule_can_demand_a_lock_that_has_not_been_violated() {
    let with = |lock, keys: &str| {
        judge(
            &Boot {
                lock,
                ..Boot::new()
            }
            .evidence(),
            &(boot_policy() + keys),
        )
    };
    let shown = |claims| json::verdict(&Verdict::Trusted(claims))["lock"].take();
    assert_eq!(
        values(with([0, 0], "locked = true"), Reason::NotLocked),
        ["locked", "not locked"]
    );
    assert_eq!(
        values(with([1, 2], "locked = true"), Reason::LockViolated),
        ["0", "2"]
    );
    assert_eq!(
        shown(with([1, 0], "locked = true").unwrap()),
        serde_json::json!({
            "code_bytes": 4096, "sites": 3, "grace": 10, "patches": 6, "refused_patches": 1, "violations": 0,
        })
    );
    assert!(shown(with([0, 0], "").unwrap()).is_null());
    assert_eq!(
        shown(with([1, 2], "locked = false").unwrap())["violations"],
        2
    );
}

#[test]
fn a_rule_without_an_initrd_accepts_none() {
    let policy = boot_policy().replace("initrd =", "# initrd =");
    refused(
        judge(&Boot::new().evidence(), &policy),
        Reason::InitrdMismatch,
    );
    let mut boot = Boot::new();
    boot.events.retain(|event| event.0 != 9);
    refused(
        judge(&boot.evidence(), &policy.replace(COMMAND_LINE, "")),
        Reason::CommandLineMismatch,
    );
    boot.events.push((9, options(COMMAND_LINE)));
    judge(&boot.evidence(), &policy).unwrap();
}

#[test]
fn no_requirement_goes_unchecked() {
    let (evidence, policy) = (Boot::new().evidence(), boot_policy());
    let (monitor, rule) = policy.split_at(policy.find("[[boot]]").unwrap());
    refused(judge(&evidence, monitor), Reason::NoExpectedBoot);
    refused(judge(&evidence, rule), Reason::NoExpectedMonitor);
    let both = emulator::policy() + rule;
    refused(judge(&evidence, &both), Reason::InvalidPolicy);
    let quote = emulator::Evidence::new().quote();
    refused(
        verifier()
            .verify_quote_with(&quote, &requirements(&both), day(0))
            .into_result(),
        Reason::InvalidPolicy,
    );
    assert_eq!(
        Policy::from_toml(both.as_bytes()).unwrap_err().reason,
        Reason::InvalidPolicy
    );
    assert!(requirements(rule).check_is_for_reports().is_err());
    for wrong in [
        policy.replace(" ro", " initrd=other"),
        policy.replace("command_line", "cmdline"),
        policy.replace(" ro", "\\nro"),
    ] {
        assert!(nestedsgx_verifier::Requirements::from_toml(wrong.as_bytes()).is_err());
    }
}

#[test]
fn evidence_that_is_cut_short_or_too_large_is_unreadable() {
    let file = Boot::new().evidence().to_json();
    for length in (1..file.len() - 1).step_by(97) {
        let refusal = refused(
            judge_file(&file.as_bytes()[..length], &boot_policy()),
            Reason::Malformed,
        );
        assert_eq!(refusal.message, "the evidence is cut short");
    }
    type Field = fn(&mut Evidence) -> &mut Vec<u8>;
    let fields: [(Field, &str); 4] = [
        (|it| &mut it.tpm_quote, "quote"),
        (|it| &mut it.tpm_signature, "signature"),
        (|it| &mut it.event_log, "event log"),
        (|it| &mut it.report, "report"),
    ];
    for (field, name) in fields {
        for outcome in [
            edited(|it| _ = field(it).pop()),
            edited(|it| field(it).push(1)),
        ] {
            let refusal = refused(outcome, Reason::Malformed);
            assert!(refusal.message.contains(name), "{refusal}");
        }
    }
    refused(
        edited(|it| it.event_log.resize(input::MAX_SIZE, 0)),
        Reason::TooLarge,
    );
    for other in [&b""[..], b"{}", b"[1]", &emulator::Evidence::new().quote()] {
        refused(judge_file(other, &boot_policy()), Reason::Malformed);
    }
}

#[test]
fn evidence_is_read_as_windows_saves_it() {
    let text = format!(
        "\u{feff}{}",
        Boot::new().evidence().to_json().replace('\n', "\r\n")
    );
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for file in [text.as_bytes(), &wide] {
        judge_file(file, &boot_policy()).unwrap();
    }
}

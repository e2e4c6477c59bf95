//! The commands on evidence from real processors.

#[path = "../../verifier/tests/support/cases.rs"]
mod cases;
#[path = "support/command.rs"]
mod command;

use std::process::ExitCode;

use cases::{Case, path};
use command::Folder;
use serde_json::{Value, json};

fn main() -> ExitCode {
    cases::run(&[
        ("every_case_in_every_form", every_case_in_every_form),
        (
            "a_bundle_or_table_needs_no_chain",
            a_bundle_or_table_needs_no_chain,
        ),
        ("a_folder_serves_every_case", a_folder_serves_every_case),
        ("revocation_is_reported", revocation_is_reported),
        (
            "intel_quotes_are_refused_by_name",
            intel_quotes_are_refused_by_name,
        ),
        ("other_tools_files_are_read", other_tools_files_are_read),
        ("inspect_reads_sigstructs", inspect_reads_sigstructs),
    ])
}

fn verify_report(case: &Case, report: &str, options: &[&str]) -> (i32, Value) {
    Folder::new().json(
        &[
            &[
                "verify-report",
                &path(report),
                "--at",
                case.text("check_time"),
            ],
            options,
        ]
        .concat(),
    )
}

fn assert_values(case: &Case, found: &Value) {
    let same = [
        "version",
        "vmpl",
        "guest_svn",
        "platform_info",
        "measurement",
        "report_data",
        "host_data",
        "firmware",
        "cpuid",
        "chip_id",
    ];
    let renamed = [
        ("signer_kind", "/signer"),
        ("mitigation_vectors", "/mitigations"),
        ("policy", "/guest_policy/bits"),
        ("policy_debug", "/guest_policy/debug"),
        ("policy_migration_agent", "/guest_policy/migration_agent"),
        ("policy_smt", "/guest_policy/smt"),
    ];
    for key in same {
        assert_eq!(found[key], case.expected[key], "{} {key}", case.name);
    }
    for (key, pointer) in renamed {
        assert_eq!(
            found.pointer(pointer),
            case.expected.get(key),
            "{} {key}",
            case.name
        );
    }
    for key in ["reported_tcb", "current_tcb", "committed_tcb", "launch_tcb"] {
        assert_eq!(found[key], case.tcb(key), "{} {key}", case.name);
    }
    assert_eq!(
        found["author_key_digest"].is_string(),
        case.expected["author_key_enabled"]
    );
}

fn every_case_in_every_form() {
    for case in cases::all("snp_report") {
        for (report, leaf) in case.forms() {
            let (status, verdict) = verify_report(
                &case,
                &report,
                &[
                    "--cert",
                    &path(&leaf),
                    "--chain",
                    &path(&case.file("chain.pem")),
                ],
            );
            assert_eq!(
                verdict["reason"].as_str(),
                case.reason(),
                "{report} with {leaf}"
            );
            assert_eq!(
                (status, &verdict["trusted"]),
                (
                    case.reason().is_some().into(),
                    &json!(case.reason().is_none())
                )
            );
            assert_eq!(
                [&verdict["emulated"], &verdict["revocation_checked"]],
                [false, false]
            );
            assert_eq!(verdict["product"], case.expected["family"]);
            assert_values(&case, &verdict);
            assert_values(&case, &Folder::new().json(&["inspect", &path(&report)]).1);
        }
    }
}

fn a_bundle_or_table_needs_no_chain() {
    for (name, file) in [
        ("snp-milan-v2", "certs.table"),
        ("snp-milan-v2-hcl", "bundle.pem"),
        ("snp-genoa-v3-certtable", "evidence.json"),
    ] {
        let case = cases::named(name);
        assert_eq!(
            verify_report(
                &case,
                &case.file("report.bin"),
                &["--cert", &path(&case.file(file))]
            )
            .0,
            0
        );
    }
}

fn a_folder_serves_every_case() {
    let (cases, folder) = (cases::all("snp_report"), Folder::new());
    for (index, file) in cases
        .iter()
        .flat_map(|case| [case.leaf(), case.file("chain.pem")])
        .enumerate()
    {
        folder.write(&format!("{index}.crt"), cases::read(&file));
    }
    for case in &cases {
        let (vmpl, folder) = (case.expected["vmpl"].to_string(), folder.path(""));
        let options = [
            "--cert",
            folder.to_str().unwrap(),
            "--allow-debug",
            "--vmpl",
            &vmpl,
        ];
        assert_eq!(
            verify_report(case, &case.file("report.bin"), &options).0,
            0,
            "{}",
            case.name
        );
    }
}

fn other_tools_files_are_read() {
    let run = |case: &str, line: &str, at: &str| {
        let word = |word: &str| match word.starts_with("--") {
            true => word.into(),
            false => path(&format!("{}/{case}/{word}", cases::FORMS)),
        };
        let words = Vec::from_iter(line.split(' ').map(word));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        Folder::new().json(&[&["verify-report", "--at", at], &words[..]].concat())
    };
    for (case, line, at, has_crl) in [
        (
            "snpguest-folder",
            "report.bin --cert certs",
            "2022-10-30",
            true,
        ),
        (
            "snpguest-folder",
            "report.bin --cert certs",
            "2024-01-01",
            false,
        ),
        (
            "azure-thim",
            "report.bin --cert certs.json",
            "2023-06-01",
            false,
        ),
        ("azure-thim", "report.bin --cert .", "2023-06-01", false),
        ("go-sev-guest", "extended.bin", "2025-02-15", false),
        (
            "trustee",
            "snp-evidence.json --chain chain.pem",
            "2026-01-01",
            false,
        ),
    ] {
        let (status, verdict) = run(case, line, at);
        let found = json!([status, verdict["emulated"], verdict["revocation_checked"]]);
        assert_eq!(found, json!([0, false, has_crl]), "{case}: {verdict}");
    }
    let (status, verdict) = run("go-sev-guest", "attestation.textproto", "2025-02-15");
    let text = verdict.to_string();
    assert!(
        status == 2 && text.contains("bin or proto") && !text.contains("damaged"),
        "{text}"
    );
}

fn revocation_is_reported() {
    let check = |name, crl| {
        let case = cases::named(name);
        let options = [
            "--cert",
            &path(&case.leaf()),
            "--chain",
            &path(&case.file("chain.pem")),
            "--crl",
            &path(crl),
        ];
        let (status, verdict) = verify_report(&case, &case.file("report.bin"), &options);
        json!([status, verdict["revocation_checked"], verdict["reason"]])
    };
    assert_eq!(
        check("snp-milan-v2", "amd-milan/crl.der"),
        json!([0, true, null])
    );
    assert_eq!(
        check("snp-genoa-v3", "amd-genoa/crl.der"),
        json!([1, false, "crl_not_current"])
    );
}

fn intel_quotes_are_refused_by_name() {
    for case in cases::all("sgx_quote") {
        for command in ["verify", "verify-report"] {
            let output = Folder::new().run(&[command, &path(&case.file("quote.bin"))]);
            assert!(
                output.status == 1 && output.stdout.contains("Intel DCAP quote"),
                "{}",
                output.stdout
            );
        }
    }
}

fn inspect_reads_sigstructs() {
    for case in cases::all("sgx_sigstruct") {
        let (_, found) = Folder::new().json(&["inspect", &path(&case.file("sigstruct.bin"))]);
        for key in ["vendor", "mrenclave", "mrsigner", "isv_prod_id", "isv_svn"] {
            assert_eq!(found[key], case.expected[key], "{} {key}", case.name);
        }
        let expected = |key: &str| &case.expected[key];
        assert_eq!(
            found["attributes"],
            json!({ "flags": expected("attributes_flags"), "xfrm": expected("attributes_xfrm") })
        );
        assert_eq!(
            found["attribute_mask"],
            json!({ "flags": expected("mask_flags"), "xfrm": expected("mask_xfrm") })
        );
        assert_eq!(
            [&found["misc_select"], &found["misc_mask"]],
            [expected("miscselect"), expected("miscmask")]
        );
    }
}

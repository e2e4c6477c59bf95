//! Evidence from real processors, in the folder that `NESTEDSGX_TEST_DATA` names and in two beside it.

#![allow(dead_code, reason = "each test program uses a part")]

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

const REPORT_FILES: &[&str] = &[
    "report.bin",
    "report.hex",
    "report.b64",
    "hcl-report.bin",
    "evidence.json",
];
const LEAF_FILES: &[&str] = &[
    "vcek.der",
    "vcek.pem",
    "vcek-reissued.pem",
    "bundle.pem",
    "certs.table",
    "evidence.json",
];

/// A second set of cases, and reports as other tools save them.
const SECOND_SET: &str = "../attestation-data-2";
pub const FORMS: &str = "../evidence-forms";

/// Runs the tests, or reports them as ignored if there is no data.
pub fn run(tests: &[(&str, fn())]) -> ExitCode {
    let is_there = |name| folder().is_some_and(|folder| folder.join(name).is_dir());
    if folder().is_some() && !is_there(SECOND_SET) {
        println!("skipped: the cases of {SECOND_SET}, beside NESTEDSGX_TEST_DATA");
    }
    let trials = tests.iter().map(|&(name, test)| {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        match is_there(if name.contains("other_tools") {
            FORMS
        } else {
            "."
        }) {
            true => trial,
            false => trial
                .with_kind("needs NESTEDSGX_TEST_DATA")
                .with_ignored_flag(true),
        }
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn folder() -> Option<PathBuf> {
    env::var_os("NESTEDSGX_TEST_DATA")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

pub fn path(name: &str) -> String {
    folder()
        .expect("NESTEDSGX_TEST_DATA is set")
        .join(name)
        .to_str()
        .unwrap()
        .into()
}

pub fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap_or_else(|error| panic!("{}: {error}", path(name)))
}

/// An entry of `expected.json`.
pub struct Case {
    pub name: String,
    pub expected: Value,
}

/// The cases of one kind, at least one.
pub fn all(kind: &str) -> Vec<Case> {
    let set = |prefix: String| {
        let json = fs::read(path(&format!("{prefix}expected.json"))).unwrap_or(b"{}".into());
        let cases: serde_json::Map<_, _> = serde_json::from_slice(&json).unwrap();
        cases.into_iter().map(move |(name, expected)| Case {
            name: format!("{prefix}{name}"),
            expected,
        })
    };
    let cases = set(String::new()).chain(set(format!("{SECOND_SET}/")));
    let cases: Vec<_> = cases.filter(|case| case.expected["kind"] == kind).collect();
    assert!(!cases.is_empty(), "no case of kind {kind}");
    cases
}

pub fn named(name: &str) -> Case {
    all("snp_report")
        .into_iter()
        .find(|case| case.name == name)
        .unwrap()
}

impl Case {
    pub fn text(&self, key: &str) -> &str {
        self.expected[key].as_str().unwrap()
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    pub fn leaf(&self) -> String {
        self.file(self.text("leaf_file"))
    }

    /// Each file that holds the report, with each that holds its leaf.
    pub fn forms(&self) -> Vec<(String, String)> {
        let files = self.expected["files"].as_object().unwrap();
        for name in files.keys().map(String::as_str) {
            let known = REPORT_FILES.contains(&name) || LEAF_FILES.contains(&name);
            assert!(
                known || name == "chain.pem",
                "no test reads {}",
                self.file(name)
            );
        }
        let present = |names: &[&str]| -> Vec<String> {
            names
                .iter()
                .filter(|name| files.contains_key(**name))
                .map(|name| self.file(name))
                .collect()
        };
        let pairs = |report: String| {
            present(LEAF_FILES)
                .into_iter()
                .map(move |leaf| (report.clone(), leaf))
        };
        present(REPORT_FILES).into_iter().flat_map(pairs).collect()
    }

    /// The reason code that the default policy must give.
    pub fn reason(&self) -> Option<&'static str> {
        self.expected["strict_policy_failures"][0]
            .as_str()
            .map(|failure| match failure {
                "vmpl_not_0" => "vmpl_mismatch",
                "debug_allowed" => "debug_allowed",
                other => panic!("unknown failure {other}"),
            })
    }

    /// A TCB's components, without its raw form.
    pub fn tcb(&self, key: &str) -> Value {
        let mut tcb = self.expected[key].clone();
        tcb.as_object_mut().unwrap().remove("raw");
        tcb
    }
}

//! Writes each production file, with its imports pointed at loom, once as it is and once for each
//! mutation. Each copy gets the file's model beside it, and a test that expects the model to hold or
//! to fail.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// A production file, and the changes to it that its model must notice.
struct Subject {
    /// The model is `models/NAME.rs`.
    name: &'static str,
    source: &'static str,
    mutations: &'static [Mutation],
}

/// A name, the text to replace, and its replacement.
type Mutation = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const SUBJECTS: [Subject; 5] = [
    Subject {
        name: "pins",
        source: "sgx-protocol/engine/src/state/pins.rs",
        mutations: &[
            ("a_weaker_count", "fetch_add(1, SeqCst)", "fetch_add(1, Acquire)"),
            ("a_weaker_entry", "store(entry, SeqCst)", "store(entry, Release)"),
            ("a_relaxed_unpin", "self.share, Release", "self.share, Relaxed"),
            ("a_relaxed_claim_of_a_tcs", "EXCLUSIVE, Acquire", "EXCLUSIVE, Relaxed"),
        ],
    },
    Subject {
        name: "lease",
        source: "sgx-protocol/engine/src/state/lease.rs",
        mutations: &[
            ("no_name_at_the_grant", "self.name.store(name, Relaxed);", ""),
            ("no_look_at_the_name", "&& lease.name.load(Relaxed) == name", ""),
            ("no_recall", "lease.recall(name)?;", ""),
            ("a_recall_that_keeps_the_value", "*own = None;", ""),
        ],
    },
    Subject {
        name: "shootdown",
        source: "svsm/core/src/shootdown.rs",
        mutations: &[
            ("no_fence", "fence(SeqCst);", ""),
            ("a_weaker_entry", "store(root.0, SeqCst)", "store(root.0, Release)"),
            ("a_relaxed_exit", "root.store(0, Release)", "root.store(0, Relaxed)"),
            ("a_relaxed_count_of_exits", "wrapping_add(1), Release", "wrapping_add(1), Relaxed"),
        ],
    },
    Subject {
        name: "frames",
        source: "svsm/core/src/frames.rs",
        mutations: &[
            ("a_relaxed_pin", "fetch_update(Acquire,", "fetch_update(Relaxed,"),
            ("a_relaxed_unpin", "fetch_sub(1, Release)", "fetch_sub(1, Relaxed)"),
            ("a_relaxed_claim", "Changing), Acquire,", "Changing), Relaxed,"),
            ("a_relaxed_end_of_a_claim", "record(role), Release", "record(role), Relaxed"),
        ],
    },
    Subject {
        name: "mailbox",
        source: "sgx-protocol/engine/src/calls/mailbox.rs",
        mutations: &[
            ("no_fence", "fence(SeqCst);", ""),
            ("no_second_look", "self.posted() == Ok(ticket)", "true"),
            ("no_word_that_it_is_taken", "self.write(TAKEN, ticket)?;", ""),
        ],
    },
];

/// The only changes that are made to every copy.
const IMPORTS: [(&str, &str); 4] = [
    ("use core::sync::atomic", "use crate::sync::atomic"),
    ("use core::hint", "use loom::hint"),
    ("use alloc::sync", "use loom::sync"),
    ("use spin::", "use crate::sync::"),
];

/// The file without its unit tests, which do not run under loom.
fn read_for_loom(path: &Path) -> String {
    println!("cargo::rerun-if-changed={}", path.display());
    let text = fs::read_to_string(path).expect("the production file is there");
    let code = text.split("#[cfg(test)]").next().unwrap_or_default();
    (IMPORTS.iter()).fold(code.to_owned(), |code, (from, to)| code.replace(from, to))
}

/// A module with one copy of the code, the model, and a test that calls `verdict` on it.
fn module(name: &str, code: &str, model: &Path, verdict: &str) -> String {
    format!(
        "mod {name} {{
            #[allow(unused, clippy::all)]
            mod production {{\n{code}\nuse crate::sync::atomic::Ordering::*; }}
            include!({model:?});
            #[test]
            fn {verdict}() {{ crate::{verdict}(MODELS); }}
        }}\n"
    )
}

fn main() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut modules = String::new();
    for subject in SUBJECTS {
        let code = read_for_loom(&here.join("../..").join(subject.source));
        let model = here.join(format!("models/{}.rs", subject.name));
        let mut copies = module("as_it_is", &code, &model, "holds");
        for (name, from, to) in subject.mutations {
            let count = code.matches(from).count();
            assert_eq!(count, 1, "`{from}` must occur once in {}", subject.source);
            copies += &module(
                &format!("with_{name}"),
                &code.replace(from, to),
                &model,
                "fails",
            );
        }
        writeln!(modules, "mod {} {{ {copies} }}", subject.name).expect("a string takes any text");
    }
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("subjects.rs"), modules).expect("OUT_DIR can be written");
}

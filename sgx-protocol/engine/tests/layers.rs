//! The shape of the source, as `lib.rs` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const FOLDERS: [&str; 5] = ["arch", "state", "encls", "enclu", "calls"];

/// Each module, such as `state::epcm`, and the modules that its code names.
fn uses() -> BTreeMap<String, BTreeSet<String>> {
    let mut texts = BTreeMap::new();
    for folder in FOLDERS.iter().chain(&[""]) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("src")
            .join(folder);
        for file in fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if file.is_file() {
                let name = format!("{folder}::{}", file.file_stem().unwrap().display());
                let text = fs::read_to_string(&file).unwrap();
                texts.insert(name.trim_start_matches("::").to_owned(), text);
            }
        }
    }
    let named_by = |text: &String| {
        let code = text.split("#[cfg(test)]").next().unwrap();
        assert!(
            !code.contains("super::"),
            "this test follows only `crate::`"
        );
        let is_named = |module: &&String| match module.split_once("::") {
            // Either `crate::folder::file` or `crate::folder::{file, …}`.
            Some((folder, file)) => code
                .split(&format!("crate::{folder}::"))
                .skip(1)
                .any(|rest| {
                    let end = if rest.starts_with('{') { '}' } else { ':' };
                    let names = rest.split([end, ';']).next().unwrap();
                    names.split(['{', ',']).any(|name| name.trim() == file)
                }),
            None => code.contains(&format!("crate::{module}::")),
        };
        texts.keys().filter(is_named).cloned().collect()
    };
    (texts.iter())
        .map(|(name, text)| (name.clone(), named_by(text)))
        .collect()
}

#[test]
fn no_modules_use_each_other_in_a_loop() {
    let mut left = uses();
    assert!(left["protocol"].contains("encls::eadd") && left["encls::eadd"].contains("error"));
    while let Some(leaf) = (left.iter())
        .find(|(_, used)| used.iter().all(|module| !left.contains_key(module)))
        .map(|(name, _)| name.clone())
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "a loop is among {:?}", left.keys());
}

#[test]
fn each_folder_uses_only_those_before_it() {
    let rank = |module: &str| FOLDERS.iter().position(|folder| module.starts_with(folder));
    for (module, used) in uses() {
        for other in used {
            let is_upwards = rank(&module).is_some() && rank(&other) > rank(&module);
            assert!(!is_upwards, "{module} uses {other}");
        }
    }
}

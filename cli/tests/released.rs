//! The command on the evidence and the image that the first release made. `tests/released` has
//! them, each with what that release printed for it.

#[path = "support/command.rs"]
mod command;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use command::Folder;
use serde_json::Value;

/// The fields of a refusal whose text is for people, and may change.
const PROSE: [&str; 4] = ["/message", "/expected", "/found", "/hint"];

/// A folder in which the released files have the paths that the recorded commands name.
fn folder() -> Folder {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released");
    let folder = Folder::new();
    for name in ["enclave", "evidence", "image", "printed", "state"] {
        symlink(released.join(name), folder.path(name)).unwrap();
    }
    folder
}

/// Later releases may add fields, but each released one keeps its place and its value.
fn assert_kept(released: &Value, now: Option<&Value>, command: &str, path: &str) {
    let now = now.unwrap_or_else(|| panic!("{command}: {path} is gone"));
    match released {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            assert_kept(value, now.get(key), command, &format!("{path}/{key}"));
        }),
        _ if PROSE.contains(&path) => {}
        _ => assert_eq!(now, released, "{command}: {path}"),
    }
}

#[test]
fn every_recorded_command_keeps_its_exit_status_and_its_fields() {
    let folder = folder();
    let commands = fs::read_to_string(folder.path("printed/commands")).unwrap();
    for line in commands.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [file, status, arguments @ ..] = &words[..] else {
            panic!("{line:?}");
        };
        let released = serde_json::from_slice(&folder.read(&format!("printed/{file}"))).unwrap();
        let (status_now, now) = folder.json(arguments);
        assert_eq!(status_now.to_string(), *status, "{line}: {now:#}");
        assert_kept(&released, Some(&now), line, "");
    }
    let files = fs::read_dir(folder.path("printed")).unwrap();
    assert_eq!(files.count() - 1, commands.lines().count());
}

#[test]
fn signing_gives_the_released_image_byte_for_byte() {
    let folder = folder();
    let sign = "sign image/unsigned.igvm --key state/id-key.pem --svn 3 --output signed.igvm";
    let output = folder.run(&sign.split(' ').collect::<Vec<_>>());
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert!(folder.read("signed.igvm") == folder.read("image/signed.igvm"));
}

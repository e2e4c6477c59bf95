//! The user's files that go onto a disk. They are checked first, since a build takes minutes.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ssh_key::PublicKey;

const MAX_KEYS_SIZE: u64 = 1 << 20;
const GUEST_PACKAGES: [&str; 3] = ["nestedsgx", "nestedsgx-guest", "nestedsgx-dkms"];

/// The public keys in a file, as sshd wants them.
pub fn authorized_keys(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        (File::open(path)?.take(MAX_KEYS_SIZE + 1)).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_KEYS_SIZE,
            "it has more than {MAX_KEYS_SIZE} bytes"
        );
        keys_in(&encoding_rs::UTF_8.decode(&bytes).0)
    };
    read().with_context(|| format!("cannot take a public key from {path:?}"))
}

fn keys_in(text: &str) -> Result<String> {
    ensure!(
        !text.contains("PRIVATE KEY-----") && !text.contains("PuTTY-User-Key-File"),
        "it is a private key; give the file whose name ends in .pub"
    );
    ensure!(
        !text.contains("BEGIN SSH2 PUBLIC KEY"),
        "it is in the format of RFC 4716, which `ssh-keygen -i -f FILE` converts"
    );
    let mut keys = String::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let (line, words) = (line.trim(), Vec::from_iter(line.split_whitespace()));
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // Options may come before the key and a comment after it, and sshd judges those.
        let has_key =
            (words.windows(2)).any(|pair| PublicKey::from_openssh(&pair.join(" ")).is_ok());
        ensure!(
            has_key && !line.contains(|c: char| c.is_whitespace() && !c.is_ascii()),
            "line {number} is not a whole key in OpenSSH's format, with plain spaces between its parts"
        );
        keys += &format!("{line}\n");
    }
    ensure!(!keys.is_empty(), "it holds no key");
    Ok(keys)
}

/// The one file of each package that a guest needs.
pub fn guest_packages(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read the folder {folder:?}"))?;
    let names = Vec::from_iter(
        entries
            .flatten()
            .flat_map(|entry| entry.file_name().into_string()),
    );
    let find = |package| {
        let is_it =
            |name: &&String| name.starts_with(&format!("{package}_")) && name.ends_with(".deb");
        match Vec::from_iter(names.iter().filter(is_it))[..] {
            [name] => Ok(folder.join(name)),
            [] => bail!(
                "{folder:?} has no {package}_*.deb; name the packages' folder with --packages"
            ),
            [one, other, ..] => bail!("{folder:?} has both {one:?} and {other:?}; keep one"),
        }
    };
    GUEST_PACKAGES.into_iter().map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH a b";

    fn keys(bytes: impl AsRef<[u8]>) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        authorized_keys(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn keys_are_read_however_they_were_saved() {
        let saved = format!("\u{feff}# mine\r\n\r\n  {KEY} \r\ncommand=\"a  b\"\t{KEY}");
        let expected = Ok(format!("{KEY}\ncommand=\"a  b\"\t{KEY}\n"));
        assert_eq!(keys(&saved), expected);
        assert_eq!(
            keys(Vec::from_iter(
                saved.encode_utf16().flat_map(u16::to_le_bytes)
            )),
            expected
        );
    }

    #[test]
    fn any_other_file_is_refused_with_its_cause_and_without_its_contents() {
        for (text, cause) in [
            (
                "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n",
                "a private key",
            ),
            ("---- BEGIN SSH2 PUBLIC KEY ----\n", "ssh-keygen -i"),
            (
                &format!("{KEY}\n{}\nsecret", &KEY[..40]),
                "line 2 is not a whole key",
            ),
            ("# secret\n", "holds no key"),
        ] {
            let error = keys(text).unwrap_err();
            assert!(
                error.contains(cause) && !error.contains("secret"),
                "{error}"
            );
        }
    }

    #[test]
    fn each_package_must_be_there_once() {
        let folder = tempfile::tempdir().unwrap();
        let add = |name: &str| {
            fs::write(folder.path().join(name), "").unwrap();
            guest_packages(folder.path()).map_err(|error| error.to_string())
        };
        assert!(
            add("nestedsgx-guest_1_all.deb")
                .unwrap_err()
                .contains("no nestedsgx_*.deb")
        );
        assert!(
            add("nestedsgx_1_amd64.deb")
                .unwrap_err()
                .contains("no nestedsgx-dkms_*.deb")
        );
        assert_eq!(add("nestedsgx-dkms_1_all.deb").unwrap().len(), 3);
        assert!(
            add("nestedsgx_2_amd64.deb")
                .unwrap_err()
                .contains("has both")
        );
    }
}

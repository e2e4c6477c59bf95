//! `inspect` on enclaves.

use std::fs::File;
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::command::Folder;

const SIGSTRUCT: &[u8] = include_bytes!("../../../tests/released/enclave/sigstruct");

#[test]
fn an_sgxs_file_shows_its_mrenclave_whatever_its_size() {
    let record = |name: &str, size| [name.as_bytes(), &vec![0; size - name.len()]].concat();
    let enclave = [record("ECREATE", 64), record("EEXTEND", 320).repeat(5000)].concat();
    let folder = Folder::new();
    folder.write("big", &enclave);
    let expected = hex::encode(Sha256::digest(&enclave));
    assert_eq!(folder.json(&["inspect", "big"]).1["mrenclave"], expected);
    let piped = folder.run_with_input(
        &["inspect", "-"],
        File::open(folder.path("big")).unwrap().into(),
    );
    assert!(piped.stdout.contains(&expected));
    folder.write("short", &enclave[..1000]);
    assert!(
        folder
            .run(&["inspect", "short"])
            .stderr
            .contains("ends within")
    );
}

/// A library with the note that Intel's runtime reserves, and that its signer fills in.
fn intel_enclave(folder: &Folder, metadata: &[u8]) {
    folder.write("metadata", metadata);
    let source = format!(
        ".section .note.sgxmeta, \"\", @note\n.long 13, {}, 1\n.asciz \"sgx_metadata\"\n.incbin \"metadata\"\n",
        metadata.len()
    );
    folder.write("enclave.s", source);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-nostdlib", "-o", "enclave.so", "enclave.s"]);
    assert!(
        compiler
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_signed_intel_enclave_shows_its_sigstruct() {
    let folder = Folder::new();
    let magic = 0x86A8_0294_635D_0E4C_u64.to_le_bytes();
    let metadata = [&magic, &[1; 56][..], SIGSTRUCT, &[2; 100]].concat();
    intel_enclave(&folder, &metadata);
    folder.write("enclave.sig", SIGSTRUCT);
    let (_, mut expected) = folder.json(&["inspect", "enclave.sig"]);
    expected["kind"] = "intel_enclave".into();
    assert_eq!(folder.json(&["inspect", "enclave.so"]), (0, expected));

    let fails = |file, cause| {
        let output = folder.run(&["inspect", file]);
        assert!(
            output.status == 2 && output.stderr.contains(cause),
            "{}",
            output.stderr
        );
    };
    for (metadata, cause) in [
        (&[0; 2000][..], "not signed"),
        (&metadata[..1000], "cut short"),
    ] {
        intel_enclave(&folder, metadata);
        fails("enclave.so", cause);
    }
    fails("/bin/sh", "not an enclave");
}

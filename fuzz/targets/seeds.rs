//! Writes each fuzzer's seeds into a folder of its name, under the folder in the argument.

use std::path::PathBuf;
use std::{env, fs, io};

use nestedsgx_fuzz::{core_protocol, leaves, requests, sigstruct, verifier};

fn main() -> io::Result<()> {
    let corpus = PathBuf::from(env::args_os().nth(1).expect("usage: seeds FOLDER"));
    for (name, seeds) in [
        ("core_protocol", core_protocol::seeds()),
        ("leaves", leaves::seeds()),
        ("requests", requests::seeds()),
        ("sigstruct", sigstruct::seeds()),
        ("verifier", verifier::seeds()),
    ] {
        fs::create_dir_all(corpus.join(name))?;
        for (index, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(name).join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}

//! Runs the `nestedsgx` command in a folder of its own.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn run_with_input(&self, arguments: &[&str], input: Stdio) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nestedsgx"));
        let output = command
            .args(arguments)
            .current_dir(&self.0)
            .env("NESTEDSGX_CACHE", self.path("cache"))
            .env("NO_PROXY", "*")
            .stdin(input)
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output {
            status: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.run_with_input(arguments, Stdio::null())
    }

    /// Runs with `--json`, and returns the exit status and the object.
    pub fn json(&self, arguments: &[&str]) -> (i32, Value) {
        let output = self.run(&[arguments, &["--json"]].concat());
        let json = serde_json::from_str(&output.stdout);
        (
            output.status,
            json.unwrap_or_else(|_| panic!("{}", output.stderr)),
        )
    }
}

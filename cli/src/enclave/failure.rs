//! Explains a failed enclave in its author's terms: source lines, and the keys of `Cargo.toml`.

use std::path::{Path, PathBuf};

use addr2line::Loader;

use super::Settings;

// The driver's words, from nestedsgx-driver/crash.c.
const CRASH: &str = "did not recover from";
const INSTRUCTION: &str = "with RIP at base+0x";
const GUARD_PAGE: &str = "a stack overflow is likely";
const CONCEALED: &str = "A stack overflow looks like this";

// The words of Rust's standard library. Only a debug enclave can print them.
const NO_HEAP: &str = "memory allocation of";
const NO_THREAD: &str = "failed to spawn thread";

const MAX_INLINED: usize = 16;

/// An enclave of a Cargo package.
#[derive(Clone)]
pub struct Source {
    elf: PathBuf,
    heap_size: u64,
    stack_size: u64,
    threads: u32,
}

impl Source {
    pub fn new(elf: &Path, settings: &Settings) -> Self {
        Self {
            elf: elf.into(),
            heap_size: settings.heap_size,
            stack_size: settings.stack_size,
            threads: settings.threads(),
        }
    }

    /// What to tell of a failure, given the driver's `notices` and the end of the program's output.
    pub fn explain(&self, notices: &[String], last_words: &str) -> Vec<String> {
        let raise = |key, value| {
            format!("raise `{key}` from {value}, in [package.metadata.fortanix-sgx] of Cargo.toml")
        };
        let more_stack = raise("stack-size", format!("{:#x}", self.stack_size));
        let mut lines = Vec::new();
        for notice in notices {
            lines.push(match notice.split_once(GUARD_PAGE) {
                Some((start, _)) => format!("{start}{GUARD_PAGE}: {more_stack}"),
                None if notice.contains(CONCEALED) => format!("{notice}; for one, {more_stack}"),
                None => notice.clone(),
            });
            match instruction_in(notice) {
                Some(offset) => lines.extend(self.frames(offset)),
                None if notice.contains(CRASH) => lines.push(
                    "  only a debug enclave shows where; set `debug = true` in Cargo.toml".into(),
                ),
                None => {}
            }
        }
        if last_words.contains(NO_HEAP) {
            let more_heap = raise("heap-size", format!("{:#x}", self.heap_size));
            lines.push(format!("the enclave's heap is full: {more_heap}"));
        }
        if last_words.contains(NO_THREAD) {
            let more_threads = raise("threads", self.threads.to_string());
            lines.push(format!("the enclave has no thread left: {more_threads}"));
        }
        lines
    }

    /// The function at `offset`, and then those that it was inlined into. Fortanix's converter puts
    /// the ELF file at the enclave's base, so the offset is an address of that file.
    fn frames(&self, offset: u64) -> Vec<String> {
        let Ok(file) = Loader::new(&self.elf) else {
            return Vec::new();
        };
        let mut lines = Vec::new();
        if let Ok(mut frames) = file.find_frames(offset) {
            while let Ok(Some(frame)) = frames.next()
                && lines.len() < MAX_INLINED
            {
                let name = frame.function.as_ref().and_then(|it| it.demangle().ok());
                let place = frame.location.and_then(|it| it.file.zip(it.line));
                let relation = if lines.is_empty() {
                    "in"
                } else {
                    "inlined into"
                };
                lines.extend(
                    name.zip(place).map(|(name, (file, line))| {
                        format!("  {relation} {name}, at {file}:{line}")
                    }),
                );
            }
        }
        if lines.is_empty() {
            let symbol = file.find_symbol(offset).unwrap_or("an unknown function");
            let name = addr2line::demangle_auto(symbol.into(), None);
            lines.push(format!(
                "  in {name}; for its line, set `debug = true` in the [profile] of Cargo.toml"
            ));
        }
        lines
    }
}

fn instruction_in(notice: &str) -> Option<u64> {
    let (_, rest) = notice.split_once(INSTRUCTION)?;
    u64::from_str_radix(rest.split(' ').next()?, 16).ok()
}

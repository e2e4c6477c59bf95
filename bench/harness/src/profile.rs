//! A trace, with the names of the monitor's and Linux's functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::trace::{Place, Step};

/// Where functions start. The monitor's addresses and Linux's do not overlap.
pub struct Symbols(BTreeMap<u64, String>);

impl Symbols {
    pub fn load(build: &Path, kallsyms: &str) -> Result<Self> {
        let elf = build.join("obj/svsm.elf");
        let nm = Command::new("nm").arg("--demangle").arg(&elf).output();
        let nm = nm.context("cannot run nm")?;
        ensure!(nm.status.success(), "nm cannot read {elf:?}");
        let monitor = String::from_utf8_lossy(&nm.stdout);
        let functions = monitor.lines().chain(kallsyms.lines()).filter_map(|line| {
            let (address, rest) = line.split_once(' ')?;
            let ("t" | "T" | "w" | "W", name) = rest.split_once(' ')? else {
                return None;
            };
            let address = u64::from_str_radix(address, 16).ok()?;
            Some((address, name.replace('\t', " ")))
        });
        Ok(Self(functions.collect()))
    }

    fn function(&self, step: &Step) -> &str {
        let symbol = self.0.range(..=step.address).next_back();
        let symbol = symbol.filter(|_| matches!(step.place, Place::Kernel | Place::Monitor));
        symbol.map_or("", |(_, name)| name)
    }
}

pub struct Profile<'a> {
    pub trace: &'a [Step<'a>],
    pub symbols: &'a Symbols,
}

impl Profile<'_> {
    /// The instructions of each function, most first.
    pub fn by_function(&self) -> String {
        let mut counts = BTreeMap::<_, u64>::new();
        for step in self.trace {
            let function = self.symbols.function(step);
            *counts.entry((step.place, function)).or_default() += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&((place, _), count)| (place, Reverse(count)));
        (counts.into_iter())
            .map(|((place, function), count)| format!("{count:8}  {place:?} {function}\n"))
            .collect()
    }

    /// Every instruction in the order in which it ran, with how often it was repeated.
    pub fn listing(&self) -> String {
        let (mut text, mut heading) = (String::new(), None);
        for run in self.trace.chunk_by(|a, b| a.address == b.address) {
            let step = &run[0];
            let here = (step.place, self.symbols.function(step));
            if heading.replace(here) != Some(here) {
                text += &format!("{:?} {}\n", here.0, here.1);
            }
            text += &format!("{:6}  {:16x}  {}\n", run.len(), step.address, step.text);
        }
        text
    }
}

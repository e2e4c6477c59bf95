//! The boot in which instructions are counted and traced.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::groups::Group;
use crate::profile::{Profile, Symbols};
use crate::results::{Results, Sample, median};
use crate::trace::{self, Summary};
use crate::vm::Boot;

/// A few, so that the median one has met no tick.
const TRACE_SAMPLES: usize = 5;
/// Without KASLR, Linux's addresses are none of the monitor's.
const OPTIONS: [&str; 2] = ["--count-instructions", "--kernel-arg=nokaslr"];

/// Runs those of `groups` that count. With a folder for `profiles`, it prints and writes them.
pub fn run(
    build: &Path,
    groups: &[Group],
    profiles: Option<&Path>,
    results: &mut Results,
) -> Result<()> {
    let cases = |select: fn(Group) -> &'static [&'static str]| -> Vec<&str> {
        groups.iter().copied().flat_map(select).copied().collect()
    };
    let traced = cases(Group::traced_cases);
    let counted = [traced.clone(), cases(Group::other_cases)].concat();
    let workloads: Vec<_> = groups.iter().copied().filter_map(Group::workload).collect();
    if counted.is_empty() && workloads.is_empty() {
        return Ok(());
    }

    let boot = Boot::new(build)?;
    let script = script(&counted, &workloads, &traced, profiles.is_some());
    let mut command = boot.command(&OPTIONS, &script);
    if !traced.is_empty() {
        let qemu = env::var_os("NESTEDSGX_QEMU").filter(|path| !path.is_empty());
        let qemu = qemu.unwrap_or_else(|| build.join("lib/nestedsgx/qemu-system-x86_64").into());
        command
            .env("NESTEDSGX_TRACED_QEMU", qemu)
            .env("NESTEDSGX_QEMU", build.join("bench/traced-qemu"));
    }
    let status = command.status().context("cannot start nestedsgx")?;
    ensure!(status.success(), "the counted run failed: {status}");

    results.counts = Sample::parse_all(&boot.read("counts")?)?;
    for program in workloads {
        let samples = Sample::parse_all(&boot.read(program)?)?;
        results.workloads.insert(program.into(), samples);
    }
    if traced.is_empty() {
        return Ok(());
    }

    let text = boot.read("trace")?;
    let traces = trace::parse(&text)?;
    let (found, expected) = (traces.len(), traced.len() * TRACE_SAMPLES);
    ensure!(found == expected, "got {found} of {expected} traces");
    let symbols = match profiles {
        Some(folder) => Some((folder, Symbols::load(build, &boot.read("kallsyms")?)?)),
        None => None,
    };
    // The traced cases come first.
    for (sample, traces) in results.counts.iter_mut().zip(traces.chunks(TRACE_SAMPLES)) {
        let trace = median(traces, |trace| trace.len() as u64).expect("a chunk is never empty");
        sample.trace = Some(Summary::of(trace));
        if let Some((folder, symbols)) = &symbols {
            let profile = Profile { trace, symbols };
            println!("{}\n{}", sample.name, profile.by_function());
            std::fs::create_dir_all(folder)?;
            let listing = folder.join(&sample.name).with_extension("txt");
            crate::write(&listing, &profile.listing())?;
        }
    }
    Ok(())
}

/// Tracing comes last, because it slows all that follows.
fn script(counted: &[&str], workloads: &[&str], traced: &[&str], symbols: bool) -> String {
    let mut script = String::from(": >counts\n");
    for case in counted {
        script += &format!("echo {case} >&2; \"$BUILD/bench/micro\" {case} >>counts\n");
    }
    for program in workloads {
        script += &format!(
            r#"echo {program} >&2; native=$BUILD/bench/workloads/{program}
            "$BUILD/bench/regions" native "$native" "$native" >{program}
            "$BUILD/bench/regions" enclave "$native" "$BUILD/bin/ftxsgx-runner" "$native.sgxs" >>{program}
            "#
        );
    }
    if symbols {
        script += "cat /proc/kallsyms >kallsyms\n";
    }
    if !traced.is_empty() {
        script += &format!(
            "echo traces >&2; TRACE_SAMPLES={TRACE_SAMPLES} \"$BUILD/bench/micro\" {} >/dev/null\n",
            traced.join(" ")
        );
    }
    script
}

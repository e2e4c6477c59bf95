//! `bench-boot OVMF`: how much longer `nestedsgx run -- true` takes than the same firmware,
//! kernel, devices and initramfs on plain QEMU.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use nestedsgx::Installation;
use nestedsgx::session::{self, Ending, Session};
use nestedsgx::vm::{Firmware, Linux, Machine};
use system_tests::{PATIENCE, Process, build, run, scratch};

const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    match &arguments[..] {
        [ovmf] => compare(&Path::new(ovmf).canonicalize()?),
        // A session takes over its process, so each plain boot gets one.
        [flag, ovmf] if flag == "--plain" => boot_plain(ovmf.into()),
        _ => bail!("usage: bench-boot OVMF"),
    }
}

fn compare(ovmf: &Path) -> Result<()> {
    let folder = scratch();
    let (mut plain, mut nested) = (Vec::new(), Vec::new());
    println!("{:8} {:>10} {:>10}", "seconds", "plain QEMU", "NestedSGX");
    for round in 0..ROUNDS {
        let mut baseline = Command::new(env::current_exe()?);
        plain.push(seconds(
            baseline.arg("--plain").arg(ovmf).current_dir(&folder),
        ));
        nested.push(seconds(run(&folder, &[]).arg("true")));
        println!(
            "{:<8} {:10.2} {:10.2}",
            round + 1,
            plain[round],
            nested[round]
        );
    }
    let (plain, nested) = (median(plain), median(nested));
    println!("{:8} {plain:10.2} {nested:10.2}", "median");
    println!("ratio {:.2} (the target is at most 2)", nested / plain);
    Ok(())
}

fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    Process::start(command).finish().expect_status(0);
    start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn boot_plain(ovmf: PathBuf) -> Result<()> {
    let installation = Installation::at(&build(""));
    let memory = Machine::memory_for(None, Machine::DEFAULT_EPC)?;
    let firmware = Firmware::Plain { ovmf };
    let session = Session {
        machine: Machine::new(
            installation.qemu()?,
            firmware,
            Machine::DEFAULT_CPUS,
            memory,
        )?,
        linux: Linux {
            kernel: installation.kernel()?,
            initramfs: installation.initramfs()?,
            arguments: Vec::new(),
            writable: vec![env::current_dir()?],
            network: false,
        },
        driver: None,
        program: session::program(&["true".into()], session::current_user()?)?,
        listeners: Vec::new(),
        timeout: Some(PATIENCE),
        boot_log: None,
    };
    let ending = session.run()?.ending?;
    ensure!(
        matches!(ending, Ending::Exited(exit) if exit.status == 0),
        "the baseline: {ending:?}"
    );
    Ok(())
}

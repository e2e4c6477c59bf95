//! `cargo-runner --keep`: which VM an enclave runs in, and the start of that VM.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};
use sha2::{Digest, Sha256};

use crate::Installation;
use crate::commands::exec::{self, Absence};
use crate::commands::run::Options;
use crate::deadline::{Deadline, during};
use crate::kept::{Name, RUNNERS_PREFIX, STOP_TIME, spawn};
use crate::report::report;
use crate::state::State;

/// The options of `run` that `exec` takes, and so do not call for another VM.
const FOR_ONE_PROGRAM: [&str; 4] = ["entry", "root", "timeout", "write"];
/// A VM may be stopping when we come, and the next may be another runner's to start.
const MAX_ATTEMPTS: usize = 4;

/// Runs `command` in the VM for the options in `matches`, which is started if need be.
pub fn execute(
    matches: &ArgMatches,
    options: &Options,
    idle: Duration,
    command: Vec<OsString>,
    deadline: &Deadline,
) -> Result<ExitCode> {
    options.check()?;
    let mut words = words_for_the_vm(matches)?;
    let name = name(&words, options)?;
    let idle = format!("--idle={}", idle.as_secs_f64());
    words.extend([&idle, "--unless-there", name.as_str()].map(OsString::from));
    let args = exec::Args {
        name,
        entry: Some(options.entry),
        write: options.write.clone(),
        root: options.root,
        timeout: options.timeout,
        command,
        source: options.source.clone(),
    };
    for _ in 0..MAX_ATTEMPTS {
        match exec::attempt(&args, deadline)? {
            Ok(status) => return Ok(status),
            Err(Absence::Stopping(vm)) => {
                during("waiting for the last VM to stop", || {
                    vm.await_ending(STOP_TIME)
                });
                continue;
            }
            Err(Absence::Ended(reason)) => report(exec::ended(&args.name, &reason)),
            Err(Absence::NoSuchVm) => {}
        }
        // No signal is caught here: its default action could not be restored for the waits that
        // follow. If a signal ends this process during the boot, the keeper ends with it.
        if let Err(status) = spawn::spawn(&args.name, &words, None)? {
            return Ok(status.into());
        }
    }
    bail!("the VM {} does not stay up", args.name)
}

/// The options that the user has given for the VM, in a fixed order and with absolute paths.
fn words_for_the_vm(matches: &ArgMatches) -> Result<Vec<OsString>> {
    let definition = <Options as clap::Args>::augment_args(clap::Command::new("start"));
    let is_wanted = |option: &&Arg| {
        let id = option.get_id().as_str();
        !FOR_ONE_PROGRAM.contains(&id) && matches.value_source(id) == Some(ValueSource::CommandLine)
    };
    let mut words = Vec::new();
    for option in definition.get_arguments().filter(is_wanted) {
        let flag = format!("--{}", option.get_long().expect("each has a long name"));
        if !option.get_action().takes_values() {
            words.push(flag.into());
            continue;
        }
        let is_path =
            matches!(option.get_value_names(), Some([name]) if name == "FILE" || name == "DIR");
        for value in matches
            .get_raw(option.get_id().as_str())
            .into_iter()
            .flatten()
        {
            let mut word = OsString::from(format!("{flag}="));
            word.push(if is_path {
                path::absolute(value)?
            } else {
                value.into()
            });
            words.push(word);
        }
    }
    Ok(words)
}

/// Other options give another name, and so does a new build of anything that the VM boots, or a new
/// chip in the state folder.
fn name(words: &[OsString], options: &Options) -> Result<Name> {
    let installation = Installation::of_this_command()?;
    let image = options.image(&installation)?;
    let (initramfs, driver) = (installation.initramfs()?, installation.driver()?);
    let (kernel, command) = (installation.kernel()?, std::env::current_exe()?);
    let mut hash = Sha256::new();
    for word in words {
        hash.update([word.as_bytes(), &[0]].concat());
    }
    let chip = options
        .host
        .state
        .as_deref()
        .map(State::chip_file)
        .transpose()?;
    for file in [image, initramfs, driver, kernel, command]
        .into_iter()
        .chain(chip)
    {
        hash.update(format!("{:?}", version(&file)));
    }
    let name = format!("{RUNNERS_PREFIX}{}", hex::encode(&hash.finalize()[..6]));
    Ok(name
        .parse()
        .expect("it has only letters, digits and a hyphen"))
}

fn version(file: &Path) -> Option<(u64, u64, i64, i64)> {
    let it = file.metadata().ok()?;
    Some((it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        let line = format!("cargo-runner --keep {line} elf");
        let matches = super::super::parse(&Vec::from_iter(line.split(' ').map(OsString::from)));
        words_for_the_vm(&matches.unwrap()).unwrap()
    }

    #[test]
    fn only_the_options_for_the_vm_count_and_their_order_does_not() {
        let state = format!("--state={}/s", std::env::current_dir().unwrap().display());
        let expected = [
            "--cpus=1",
            "--forward=2",
            "--forward=1",
            "--network",
            &state,
        ];
        for line in [
            "--cpus 1 --forward 2 --forward 1 --network --state s",
            "--state=./s --root --network --forward 2 --key k --write / --cpus=1 --forward=1",
            "--timeout 5 --entry ioctl --idle 9 --cpus 1 --forward 2 --forward 1 --network --state s",
        ] {
            assert_eq!(words(line), expected, "{line}");
        }
    }
}

//! A shell in which the commands of a guide run as its reader would type them.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, iter};

use manual::guide::{Place, Step, steps};
use tempfile::TempDir;

use crate::{NO_STALL_NOTICE, PATIENCE, Process, Vms, build, checkout, free_port, report_skipped};

/// The host's ports that the guides name. A test takes a free one instead.
const PORTS: [&str; 5] = ["8443", "7443", "9443", "9180", "2222"];
const END_OF_STEP: &str = "end of the step, with status ";

/// `make` works in the real checkout, one at a time. It takes `all` for built, since other tests
/// are using those files.
const PROLOGUE: &str = r#"set -euo pipefail
make() { flock "$REAL_CHECKOUT/Makefile" make --silent -C "$REAL_CHECKOUT" --old-file all "$@"; }
"#;

/// The steps of a guide that a test can run. Of the others it checks the syntax, and reports them
/// as skipped.
pub fn guide(name: &str) -> Vec<Step> {
    guides(&[name])
}

/// Like [`guide`], for guides of which each goes on where the one before it ends.
pub fn guides(names: &[&str]) -> Vec<Step> {
    let read = |name| fs::read_to_string(checkout("docs/guides").join(name).with_extension("md"));
    let mut page = String::from_iter(names.iter().map(|name| read(name).unwrap()));
    let mut taken = Vec::from(PORTS.map(String::from));
    for fixed in PORTS {
        let mut ports = iter::repeat_with(|| free_port().to_string());
        let port = ports.find(|port| !taken.iter().any(|other| port.contains(other)));
        page = page.replace(fixed, taken.push_mut(port.unwrap()));
    }
    let (mut steps, name) = (steps(&page), names.join(" or "));
    steps.retain(|step| {
        let Place::Needs(what) = &step.place else {
            return true;
        };
        let mut check = Command::new("bash");
        (Process::start(check.args(["-n", "-c", &step.script])).finish()).expect_status(0);
        report_skipped(&format!("{:?} of the guide {name}", step.heading), what);
        false
    });
    steps
}

/// The commands with which the first guide sets up a shell for all the others.
pub fn shell_set_up() -> String {
    let mut steps = guide("getting-started").into_iter();
    let step = steps.find(|step| step.heading == "Set up a shell");
    step.expect("the guide has that section").script
}

/// A user with a home of their own, who starts in a stand-in for a built checkout.
pub struct Reader {
    vms: Vms,
    /// It is outside the checkout, whose workspace `cargo new` would otherwise join.
    home: TempDir,
}

impl Default for Reader {
    fn default() -> Self {
        let reader = Self {
            vms: Vms::default(),
            home: TempDir::new_in("/tmp").unwrap(),
        };
        fs::create_dir(reader.folder()).unwrap();
        symlink(build(""), reader.folder().join("build")).unwrap();
        symlink(checkout("samples"), reader.folder().join("samples")).unwrap();
        reader
    }
}

impl Reader {
    /// The stand-in for the checkout.
    pub fn folder(&self) -> PathBuf {
        self.home.path().join("checkout")
    }

    /// bash, ready to run `script` in that folder.
    pub fn shell(&self, script: &str) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{PROLOGUE}{script}")])
            .current_dir(self.folder())
            .env("REAL_CHECKOUT", checkout(""))
            .env("HOME", self.home.path())
            .env("TMPDIR", self.home.path())
            .env("XDG_RUNTIME_DIR", self.vms.runtime())
            .envs([NO_STALL_NOTICE]);
        bash
    }

    /// Runs `steps` in one shell, after the commands of `preparation`. Each must succeed, and print
    /// what the guide shows. Returns all that they printed.
    pub fn follow(&self, preparation: &str, steps: &[Step]) -> String {
        // A job in the background can keep the pipe open after the shell has failed.
        let end = format!("echo \"{END_OF_STEP}$?\"");
        let mut script = format!("exec 2>&1; trap '{end}' EXIT\n{preparation}\n");
        for step in steps {
            assert_eq!(step.place, Place::Host, "{}", step.script);
            script += &format!("{}{end}\n", step.script);
        }
        let mut shell = self.shell(&script);
        let mut shell = Process::start_as_it_is(shell.stdin(Stdio::null()).stdout(Stdio::piped()));
        let mut transcript = String::new();
        for step in steps {
            let mut printed = String::new();
            let status = loop {
                // A step can build a whole disk without a word.
                let line = shell.line_within(3 * PATIENCE);
                match line.split_once(END_OF_STEP) {
                    Some((rest, status)) => {
                        printed += rest;
                        break status.to_owned();
                    }
                    None => printed += &format!("{line}\n"),
                }
            };
            let is_right = status == "0" && step.accepts(&printed);
            assert!(is_right, "{step:#?}\nstatus {status}:\n{printed}");
            transcript += &printed;
        }
        transcript
    }
}

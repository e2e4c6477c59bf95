//! A running guest that takes scripts.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Output, Process, run, run_plain, scratch};

/// Runs the script whose number it reads, and answers with the script's exit status.
const SERVER: &str = r#"echo ready
while read -r n; do
    bash -eu -o pipefail ".$n.sh" </dev/null >".$n.out" 2>".$n.err"
    echo $?
done"#;

/// A booted VM in which tests run bash scripts, as root and with `-eu -o pipefail`.
///
/// Scripts have the environment of [`run`]. What they start in the background lives on.
pub struct Guest {
    process: Process,
    folder: TempDir,
    scripts: usize,
}

impl Guest {
    /// Boots a guest for one test, with these options of `nestedsgx run`.
    pub fn boot(options: &[&str]) -> Self {
        let folder = scratch();
        let options = [&["--root", "--boot-log", "boot.log"], options].concat();
        Self::start(run(&folder, &options), folder)
    }

    /// Boots a guest for one test on plain QEMU: it has no SNP, no monitor and no driver.
    pub fn plain() -> Self {
        let folder = scratch();
        Self::start(run_plain(&folder), folder)
    }

    fn start(mut launcher: Command, folder: TempDir) -> Self {
        let process = Process::start(launcher.args(["sh", "-c", SERVER]));
        let mut guest = Self {
            process,
            folder,
            scripts: 0,
        };
        assert_eq!(guest.process.line(), "ready");
        guest
    }

    /// Borrows the guest with 1, 2 or 4 vCPUs that all tests take turns in. A test leaves no
    /// process and no enclave in it. After a test has failed, the next one gets a new guest.
    pub fn shared(cpus: usize) -> SharedGuest {
        static GUESTS: [Mutex<Option<Guest>>; 3] = [const { Mutex::new(None) }; 3];
        let index = [1, 2, 4]
            .iter()
            .position(|&count| count == cpus)
            .expect("1, 2 or 4 vCPUs");
        SharedGuest::borrow(&GUESTS[index], &["--cpus", &cpus.to_string()])
    }

    /// Like [`Self::shared`], but with an EPC of 8 MiB, little memory and two NUMA nodes.
    pub fn small() -> SharedGuest {
        static GUEST: Mutex<Option<Guest>> = Mutex::new(None);
        let options = ["--epc=8M", "--memory=512M", "--kernel-arg=numa=fake=2"];
        SharedGuest::borrow(&GUEST, &options)
    }

    /// Like [`Self::shared`], but for a resident launch with an EPC of 4 MiB.
    pub fn resident() -> SharedGuest {
        static GUEST: Mutex<Option<Guest>> = Mutex::new(None);
        SharedGuest::borrow(&GUEST, &["--resident", "--epc=4M"])
    }

    /// The scripts' working directory, which has the same path on the host.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a script, which may fail.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Output {
        let file = self.submit(script);
        let status = self.process.line().parse().ok();
        let read = |kind| fs::read(format!("{file}.{kind}")).unwrap();
        Output {
            status,
            stdout: read("out"),
            stderr: read("err"),
        }
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn succeed(&mut self, script: &str) -> String {
        self.run(script).expect_status(0).text()
    }

    /// Runs a script that must bring the VM down, and returns what `nestedsgx run` made of that.
    #[track_caller]
    pub fn crash(mut self, script: &str) -> Output {
        let file = self.submit(script);
        if let Some(status) = self.process.try_line() {
            let errors = fs::read_to_string(format!("{file}.err"));
            panic!("the VM outlived the script, whose status is {status}: {errors:?}");
        }
        self.process.finish()
    }

    /// What `nestedsgx status --json` says.
    #[track_caller]
    pub fn status(&mut self) -> Value {
        serde_json::from_str(&self.succeed("nestedsgx status --json")).unwrap()
    }

    /// Powers the guest off, and returns what `nestedsgx run` has left.
    #[track_caller]
    pub fn power_off(&mut self) -> Output {
        self.process.finish()
    }

    /// Returns the path of the script's files, less their extensions.
    fn submit(&mut self, script: &str) -> String {
        self.scripts += 1;
        let file = format!("{}/.{}", self.folder().display(), self.scripts);
        fs::write(format!("{file}.sh"), script).unwrap();
        self.process.send(format!("{}\n", self.scripts));
        file
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = fs::read_to_string(self.folder().join("boot.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- boot.log\n{}",
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
            eprintln!(
                "--- the guest's files are kept in {}",
                self.folder().display()
            );
            self.folder.disable_cleanup(true);
        }
    }
}

/// One test's turn in a shared [`Guest`].
pub struct SharedGuest(MutexGuard<'static, Option<Guest>>);

impl SharedGuest {
    /// Takes the guest in a slot, and first boots it with these options if the slot is empty.
    pub fn borrow(guest: &'static Mutex<Option<Guest>>, options: &[&str]) -> Self {
        let mut slot = guest.lock().unwrap_or_else(PoisonError::into_inner);
        slot.get_or_insert_with(|| Guest::boot(options));
        Self(slot)
    }
}

impl Deref for SharedGuest {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        self.0
            .as_ref()
            .expect("the guest is booted before it is lent")
    }
}

impl DerefMut for SharedGuest {
    fn deref_mut(&mut self) -> &mut Guest {
        self.0
            .as_mut()
            .expect("the guest is booted before it is lent")
    }
}

impl Drop for SharedGuest {
    fn drop(&mut self) {
        if thread::panicking() {
            *self.0 = None;
        }
    }
}

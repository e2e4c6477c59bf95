//! The harness of the whole-system tests. `make test-system` builds what they need.
//!
//! A boot takes many seconds, so most tests borrow a [`Guest`] that is already running:
//!
//! ```no_run
//! let mut guest = system_tests::Guest::shared(2);
//! assert_eq!(guest.succeed("nproc"), "2\n");
//! ```
//!
//! A test of a program's streams or signals starts a [`Process`] with [`exec`], which needs no boot
//! either. Only a test of how a VM begins or ends uses [`run`]. Every wait fails the test after
//! [`PATIENCE`], and no process outlives its test program.

mod guest;
mod kept;
mod network;
mod process;
mod reader;
mod terminal;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use guest::{Guest, SharedGuest};
pub use kept::{Vms, exec};
use nestedsgx::vm::{Backend, Finished, Machine};
use nestedsgx::{Installation, Size};
pub use network::{exchange, free_port};
pub use process::{Output, Pipe, Process, is_running, qemu_of};
pub use reader::{Reader, guide, guides, shell_set_up};
pub use rustix::process::Signal;
use tempfile::TempDir;
pub use terminal::Terminal;

/// The limit on every wait. It is there to end a hang, and says nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// The variable that keeps a slow boot from adding a notice to a test's standard error.
pub const NO_STALL_NOTICE: (&str, &str) = ("NESTEDSGX_STALL_NOTICE", "1000000");

/// Defines the shell function `order LINE`, which directs a host that has `--misbehave on-request`.
pub const ORDER_FUNCTION: &str = r#"order() {
    perl -e 'open P, ">/dev/port"; sysseek P, 0xE4, 0 and syswrite P, $_ for split //, "$ARGV[0]\n"' -- "$1"
}"#;

/// The absolute path of `path` in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    folder.canonicalize().unwrap().join(path)
}

/// The absolute path of `path` in the build folder.
pub fn build(path: &str) -> PathBuf {
    let default = || checkout("build");
    let folder = env::var_os("NESTEDSGX_BUILD").map_or_else(default, PathBuf::from);
    folder
        .canonicalize()
        .expect("`make test-system` makes the build folder")
        .join(path)
}

/// A new, empty folder.
pub fn scratch() -> TempDir {
    let parent = build("tests/scratch");
    fs::create_dir_all(&parent).unwrap();
    TempDir::new_in(parent).unwrap()
}

/// `nestedsgx run OPTIONS --`, in `directory`, ready for the program and its arguments.
///
/// The program finds the build folder in `$BUILD`, and its `bin` in `$PATH`.
pub fn run(directory: impl AsRef<Path>, options: &[&str]) -> Command {
    let mut command = launcher("bin/nestedsgx", directory.as_ref());
    command.arg("run").args(options).arg("--");
    command
}

/// Like [`run`], but on plain QEMU: the guest has no SNP, no monitor and no driver.
pub fn run_plain(directory: impl AsRef<Path>) -> Command {
    launcher("tests/plain-run", directory.as_ref())
}

fn launcher(program: &str, directory: &Path) -> Command {
    let mut search = build("bin").into_os_string();
    search.push(":/usr/sbin:/usr/bin:/sbin:/bin");
    let mut command = Command::new(build(program));
    command
        .current_dir(directory)
        .env("BUILD", build(""))
        .env("PATH", search)
        .env("LC_ALL", "C")
        .envs([NO_STALL_NOTICE]);
    command
}

/// Boots an IGVM `image` on the emulator, with no Linux, and waits for QEMU to exit.
pub fn emulate(image: &Path, cpus: u8, memory: Size) -> Finished {
    emulate_on(image, cpus, memory, |machine| machine)
}

/// Like [`emulate`], on the machine that `change` makes of the usual one.
pub fn emulate_on(
    image: &Path,
    cpus: u8,
    memory: Size,
    change: impl FnOnce(Machine) -> Machine,
) -> Finished {
    let installation = Installation::at(&build(""));
    let backend = Backend::Emulator {
        rom: installation.emulator().unwrap(),
        image: fs::read(image).unwrap().into(),
        epc: Machine::DEFAULT_EPC,
        chip: None,
        throttle: None,
        misbehave: Vec::new(),
    };
    let machine = Machine::new(installation.qemu().unwrap(), backend, cpus, memory).unwrap();
    let finished = change(machine)
        .launch()
        .unwrap()
        .start(None)
        .unwrap()
        .finish(PATIENCE)
        .unwrap();
    assert!(
        finished.status.is_some(),
        "{image:?} hangs: {:#?}",
        finished.log
    );
    finished
}

/// Names a `test` that this machine cannot run, in a line that `make test` repeats in its summary.
pub fn report_skipped(test: &str, needs: &str) {
    // Cargo's harness would swallow `eprintln!`, and may be in the middle of a line of its own.
    let line = format!("\nskipped: {test}, which needs {needs}\n");
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Asks `probe` again and again until it has an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

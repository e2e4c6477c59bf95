//! The protected log, from Linux's hooks to a collector's folder. Most tests take turns in one VM.

mod collecting;
mod last_call;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use system_tests::{Output, Process, Vms, scratch};

const PROXY: &str = env!("CARGO_BIN_EXE_log-proxy");

/// Has two keys, and the chip of all these VMs.
static COMMON: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch().keep();
    let script = r#"for key in key other; do
            openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out $key.pem
            openssl pkey -in $key.pem -pubout -out $key.pub
        done"#;
    Process::start(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(&folder),
    )
    .finish()
    .expect_status(0);
    folder
});

pub fn common(name: &str) -> String {
    COMMON.join(name).to_str().unwrap().into()
}

/// A VM named `vm`, and a working directory with a collector's folder `store`.
pub struct Vm {
    vms: Vms,
    folder: PathBuf,
    /// The options that accept its monitor.
    trust: Vec<String>,
}

impl Vm {
    pub fn boot(options: &[&str]) -> Self {
        let (vms, folder) = (Vms::default(), scratch().keep());
        let (chip, log) = (common("chip"), folder.join("boot.log"));
        vms.start(
            "vm",
            &[
                &[
                    "--root",
                    "--state",
                    &chip,
                    "--boot-log",
                    log.to_str().unwrap(),
                ],
                options,
            ]
            .concat(),
        );
        let measurement = vms.nestedsgx(&["measure"]).expect_status(0).text();
        let trust = vec![
            format!("--trust-root={chip}/ark.pem"),
            format!("--id-key={chip}/id-key.pub.pem"),
            format!("--measurement={}", measurement.trim()),
        ];
        Self { vms, folder, trust }
    }

    /// One test's turn in the VM with two vCPUs, whose log has two blocks and is empty.
    fn shared() -> MutexGuard<'static, Self> {
        static VM: LazyLock<Mutex<Vm>> = LazyLock::new(|| {
            // Linux turns 32-bit calls off in an SEV guest, unless it is told otherwise.
            let vm = Vm::boot(&[
                "--throttle=7",
                "--kernel-arg=ia32_emulation=1",
                "--misbehave=on-request",
            ]);
            vm.succeed(&format!(
                "nestedsgx log start --key {} --size 4M --ahead default,unlinkat",
                common("key.pub")
            ));
            Mutex::new(vm)
        });
        let vm = VM.lock().unwrap_or_else(PoisonError::into_inner);
        vm.collect();
        vm
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn start(&self, script: &str) -> Process {
        let mut exec = self.vms.exec("vm", &self.folder, &[]);
        Process::start(exec.args(["bash", "-euc", script]))
    }

    #[track_caller]
    pub fn succeed(&self, script: &str) -> String {
        self.start(script).finish().expect_status(0).text()
    }

    /// `nestedsgx log WORDS` on the host.
    fn log(&self, words: &[&str]) -> Command {
        self.vms.command(&self.folder, &[&["log"], words].concat())
    }

    /// A collector for `folder`, which reaches the guest through the proxy.
    fn collector(&self, folder: &str, options: &[&str], trick: &str) -> Process {
        let mut command = self.log(&["collect", folder, "--json"]);
        if !options.contains(&"--key") {
            command.args(["--key", &common("key.pem")]);
        }
        command.args(options).args(&self.trust);
        Process::start(command.args(["--", PROXY, trick, "nestedsgx", "exec", "vm"]))
    }

    /// Collects into `store`, and returns the verdict.
    #[track_caller]
    pub fn collect(&self) -> Value {
        verdict(self.collector("store", &[], "none").finish())
    }

    #[track_caller]
    fn verify(&self, folder: &str, key: &str) -> Value {
        let mut command = self.log(&["verify", folder, "--json", "--key", &common(key)]);
        verdict(Process::start(command.args(&self.trust)).finish())
    }

    pub fn show(&self, words: &[&str]) -> Output {
        Process::start(&mut self.log(&[&["show"], words].concat())).finish()
    }

    /// Collects, and returns what `log show` prints of the records that `work` has added.
    #[track_caller]
    fn records_of(&self, work: impl FnOnce()) -> Vec<Value> {
        let lines = || json_lines(&self.show(&["store", "--json"]).expect_status(0).text());
        let before = lines().len();
        work();
        self.collect();
        lines().split_off(before)
    }
}

#[track_caller]
fn verdict(output: Output) -> Value {
    let verdict: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    match verdict["reason"].as_str() {
        None => output.expect_status(0),
        Some("malformed") => output.expect_status(2),
        Some(_) => output.expect_status(1),
    };
    verdict
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn of_kind<'a>(records: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    records.iter().filter(move |record| record["kind"] == kind)
}

fn lines(records: &[Value]) -> Vec<&str> {
    of_kind(records, "line")
        .map(|line| line["text"].as_str().unwrap())
        .collect()
}

fn copy_folder(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    Process::start(Command::new("cp").arg("-r").args([from, to]))
        .finish()
        .expect_status(0);
}

//! `nestedsgx cargo-runner`, under Cargo and alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use rustix::process::Pid;
use serde_json::{Value, json};
use system_tests::{
    NO_STALL_NOTICE, Output, Process, Signal, Vms, build, checkout, eventually, free_port,
    is_running, scratch,
};
use tempfile::TempDir;

const TARGET: &str = "x86_64-fortanix-unknown-sgx";

fn finish(command: &mut Command) -> Output {
    Process::start(command).finish()
}

fn names_in(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let names = fs::read_dir(folder).unwrap().map(name);
    let mut names: Vec<_> = names.map(Result::unwrap).collect();
    names.sort();
    names
}

/// A user's folders, in `/tmp` and with spaces in their names.
struct User {
    home: TempDir,
    vms: Vms,
}

impl User {
    fn new() -> Self {
        let home = TempDir::with_prefix_in("a user's ", "/tmp").unwrap();
        for folder in ["project", "temporary files"] {
            fs::create_dir(home.path().join(folder)).unwrap();
        }
        Self {
            home,
            vms: Vms::default(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn litter(&self) -> Vec<String> {
        names_in(&self.path("temporary files"))
    }

    /// A program in the project's folder. Of NestedSGX, its `PATH` has only a link to the command.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let bin = self.path("bin");
        if fs::create_dir(&bin).is_ok() {
            symlink(build("bin/nestedsgx"), bin.join("nestedsgx")).unwrap();
        }
        let inherited = env::var_os("PATH").unwrap();
        let others = env::split_paths(&inherited).filter(|path| !path.join("sgxs-sign").exists());
        let search = env::join_paths(iter::once(bin).chain(others)).unwrap();
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.path("project"))
            .env("PATH", search)
            .env("XDG_RUNTIME_DIR", self.vms.runtime())
            .env("TMPDIR", self.path("temporary files"))
            .envs([NO_STALL_NOTICE]);
        command
    }

    /// The runner, as Cargo would start it for a package with these settings.
    fn runner(&self, command: &Path, settings: &str) -> Command {
        let manifest = format!("[package.metadata.fortanix-sgx]\n{settings}\n");
        fs::write(self.path("project/Cargo.toml"), manifest).unwrap();
        let mut command = self.command(command);
        (command.env("CARGO_MANIFEST_DIR", self.path("project"))).arg("cargo-runner");
        command
    }

    fn own_runner(&self, settings: &str) -> Command {
        self.runner(&build("bin/nestedsgx"), settings)
    }
}

#[test]
fn cargo_runs_and_tests_a_workspace_in_its_own_target_folder() {
    let user = User::new();
    let workspace = checkout("tests/cargo-workspace/.");
    finish(user.command("cp").arg("-R").arg(workspace).arg(".")).expect_status(0);
    let cargo = |arguments: &[&str]| {
        let mut command = user.command("cargo");
        let sysroot = format!("--sysroot={}", build("tests/sysroot").display());
        command.env("RUSTFLAGS", sysroot);
        command.env_remove("CARGO_PROFILE_DEV_DEBUG");
        (command.env("CARGO_TARGET_DIR", user.path("target folder"))).args(arguments);
        command
    };

    // From a member's folder, with options for the VM.
    let mut command = cargo(&["run", "--quiet", "--", "--cpus", "two words", "", "--"]);
    command.current_dir(user.path("project/greeter")).env(
        "CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUNNER",
        "nestedsgx cargo-runner --cpus 1 --stats ../../stats.json",
    );
    let mut process = Process::start(&mut command);
    process.send("world\n");
    let output = process.finish().expect_status(0);
    assert_eq!(
        output.text(),
        "[\"--cpus\", \"two words\", \"\", \"--\"]\nhello, world\n512K fit: true, 1M fit: false\n"
    );
    assert_eq!(output.errors(), "3 threads\n");
    let stats = fs::read_to_string(user.path("stats.json")).unwrap();
    assert!(stats.contains("vmpl_switches"), "{stats}");

    // An enclave can only say that it has failed, and Fortanix's loader makes that 255.
    let mut command = cargo(&[
        "test",
        "--package",
        "sums",
        "--lib",
        "--",
        "--skip",
        "filtered",
    ]);
    let text = finish(&mut command).expect_status(255).text();
    for words in [
        "test up_to_zero ... ok",
        "test up_to_three ... FAILED",
        "the last number is left out",
        "1 passed; 1 failed; 0 ignored; 0 measured; 1 filtered out",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }

    // That has left a VM, in which the next program runs too, after a change to its source.
    let keeper = user.vms.keeper();
    let source = user.path("project/greeter/src/main.rs");
    let text = fs::read_to_string(&source).unwrap();
    for greeting in ["hello", "howdy"] {
        fs::write(&source, text.replace("hello", greeting)).unwrap();
        let mut process = Process::start(&mut cargo(&["run", "--quiet", "--package=greeter"]));
        process.send("again\n");
        let text = process.finish().expect_status(0).text();
        assert!(text.contains(&format!("{greeting}, again")), "{text}");
    }

    // A failure is explained by its line, or by the key to change.
    let source = user.path("project/crasher/src/main.rs");
    let line = |number| format!("at {}:{number}\n", source.display());
    for (way, words) in [
        ("stack", format!("  in crasher::descend, {}", line(6))),
        (
            "stack",
            "is likely: raise `stack-size` from 0x10000, in [package".into(),
        ),
        (
            "pointer",
            format!("  inlined into crasher::main, {}", line(15)),
        ),
        ("heap", "raise `heap-size` from 0x100000,".into()),
        ("threads", "raise `threads` from 1,".into()),
    ] {
        let mut command = cargo(&["run", "--quiet", "--package=crasher", "--", way]);
        let errors = finish(&mut command).expect_status(255).errors();
        assert!(
            errors.contains(&words) && !errors.contains("--stack-size"),
            "{errors}"
        );
    }
    assert_eq!(user.vms.keeper(), keeper);

    assert_eq!(user.litter(), [""; 0]);
    assert!(user.path("target folder").join(TARGET).is_dir());
    let mut find = user.command("find");
    find.arg(user.path(""))
        .args("-name target -o -name *.sgxs -o -name *.sig".split(' '));
    assert_eq!(finish(&mut find).expect_status(0).text(), "");
}

#[test]
fn one_vcpu_serves_all_threads_and_the_input_arrives_whole() {
    let user = User::new();
    let start = |settings: &str, arguments: &[&str]| {
        let mut runner = user.own_runner(&format!("heap-size = 0x100000\n{settings}"));
        runner.args(["--keep", "--cpus=1"]);
        Process::start(runner.arg(build("tests/exerciser.elf")).args(arguments))
    };
    let output = start("threads = 4", &["relay", "3", "2"]).finish();
    assert_eq!(output.expect_status(0).text(), "012012\n");
    let keeper = user.vms.keeper();

    // A package's script around the runner changes nothing.
    let script = user.path("project/script");
    fs::write(
        &script,
        "#!/bin/sh\nexec \"$0-target/ftxsgx-runner\" \"$@\"\n",
    )
    .unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    symlink(build("bin"), user.path("project/script-target")).unwrap();
    let input: String = (0..500_000).map(|number| format!("{number} ")).collect();
    let mut process = start("threads = 2\nrunner = './script'", &["copy"]);
    process.send(input.as_str());
    let output = process.finish().expect_status(0);
    assert!(output.text() == input);
    assert_eq!(output.errors(), "");

    // The services around a package's script let it end in its own time.
    let text = "#!/bin/sh\ntrap 'sleep 1; exit 9' TERM; echo up; sleep 600 & wait\n";
    fs::write(&script, text).unwrap();
    let mut process = start("runner = './script'", &[]);
    assert_eq!(process.line(), "up");
    process.signal(Signal::TERM);
    process.finish().expect_status(9);

    // Without debug information or the DEBUG attribute, the runner says how to see more.
    for (settings, words) in [
        (
            "",
            "  in exerciser::recurse; for its line, set `debug = true`",
        ),
        ("debug = false", "only a debug enclave shows where"),
    ] {
        let errors = start(settings, &["overflow"]).finish().errors();
        assert!(
            errors.contains(words) && errors.contains("raise `stack-size`"),
            "{errors}"
        );
    }

    // The library leaves any other loader alone, so its user is warned.
    for (threads, is_warned) in [(1, false), (2, true)] {
        let output = start(&format!("threads = {threads}\nrunner = 'true'"), &[]).finish();
        let errors = output.expect_status(0).errors();
        assert_eq!(errors.contains("raise --cpus"), is_warned, "{errors}");
    }
    assert_eq!(user.vms.keeper(), keeper);
}

/// Starts a runner, waits for the signed enclave, and kills the runner. Returns the signature.
fn signature_of(user: &User, runner: &mut Command) -> Value {
    let mut process = Process::start(runner.arg(build("tests/seal.elf")));
    process.qemu();
    let [folder] = &user.litter()[..] else {
        panic!("{:?}", user.litter());
    };
    let file = user
        .path("temporary files")
        .join(folder)
        .join("enclave.sig");
    let signature = inspect(&file);
    process.signal(Signal::KILL);
    process.wait();
    eventually("the files to go", || user.litter().is_empty().then_some(()));
    signature
}

fn inspect(file: &Path) -> Value {
    let mut command = Command::new(build("bin/nestedsgx"));
    let output = finish(command.args(["inspect", "--json"]).arg(file));
    serde_json::from_slice(&output.expect_status(0).stdout).unwrap()
}

#[test]
fn the_signature_follows_the_settings_and_a_killed_runner_leaves_nothing() {
    let user = User::new();
    let small = "heap-size = 0x100000\nstack-size = 0x10000\nthreads = 8\ndebug = false";
    let mut with_key = user.own_runner(small);
    with_key.arg("--key").arg(build("samples/signing-key.pem"));
    let (own, sample) = (
        signature_of(&user, &mut with_key),
        inspect(&build("samples/seal.sig")),
    );
    for field in ["mrenclave", "mrsigner"] {
        assert!(
            !own[field].is_null() && own[field] == sample[field],
            "{field}"
        );
    }

    let [first, second] = ["ssaframesize = 1", "ssaframesize = 2"].map(|settings| {
        let mut runner = user.own_runner(&format!("heap-size = 0x10000\n{settings}"));
        signature_of(&user, &mut runner)
    });
    assert_eq!(own["attributes"], json!({ "flags": "0x4", "xfrm": "0x7" }));
    assert_eq!(
        first["attributes"],
        json!({ "flags": "0x6", "xfrm": "0x7" })
    );
    assert_ne!(first["mrenclave"], second["mrenclave"]);
    assert_eq!(first["mrsigner"], second["mrsigner"]);
    assert_ne!(first["mrsigner"], own["mrsigner"]);
}

#[test]
fn a_packages_own_runner_gets_the_enclave_and_gives_the_status() {
    let user = User::new();
    let script = user.path("project/own runner");
    let text = "#!/bin/sh\nls \"${1%/*}\"; shift; echo \"$@\"; exit 7\n";
    fs::write(&script, text).unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    let start = || {
        let mut runner = user.own_runner("runner = './own runner'\nheap_size = 1");
        // The guest has a /dev/shm of its own.
        runner.env("TMPDIR", "/dev/shm");
        runner.args(["--cpus=1", "--keep", "--idle=15"]);
        runner.arg(build("tests/seal.elf")).arg("-a");
        runner
    };
    // Runners that come at once share one VM, which stops by itself.
    let processes = [(); 3]
        .map(|()| start())
        .map(|mut it| Process::start(&mut it));
    let keeper = eventually("the VM", || Some(user.vms.list().pop()?["pid"].take()));
    for mut process in processes {
        let output = process.finish().expect_status(7);
        assert_eq!(output.text(), "enclave.sgxs\nenclave.sig\n-- -a\n");
        assert!(
            output.errors().ends_with("has no key \"heap_size\"\n"),
            "{output:?}"
        );
    }
    assert!(user.vms.list().len() <= 1);
    let keeper = Pid::from_raw(keeper.as_i64().unwrap() as i32).unwrap();
    eventually("the VM to stop", || {
        (!is_running(keeper) && user.vms.is_empty()).then_some(())
    });
}

#[test]
fn a_new_state_folder_gets_a_new_vm() {
    let user = User::new();
    let names = [false, false, true].map(|is_new| {
        if is_new {
            fs::remove_dir_all(user.path("project/chip")).unwrap();
        }
        // The name shows before the boot, which ends with the runner.
        let mut runner = user.own_runner("heap-size = 0x10000");
        runner
            .args(["--keep", "--state=chip"])
            .arg(build("tests/seal.elf"));
        let process = Process::start(&mut runner);
        let name = eventually("the VM", || Some(user.vms.list().pop()?["name"].take()));
        drop(process);
        finish(&mut user.vms.command("/", &["stop", name.as_str().unwrap()]));
        name
    });
    assert!(names[0] == names[1] && names[1] != names[2], "{names:?}");
}

#[test]
fn a_forwarded_port_is_taken_from_another_runners_vm_only_if_that_is_idle() {
    let (user, forward) = (User::new(), format!("--forward={}", free_port()));
    let start = |options: &[&str], action| {
        let mut runner = user.own_runner("heap-size = 0x100000");
        runner.args(["--keep", "--cpus=1", &forward]).args(options);
        Process::start(runner.arg(build("tests/exerciser.elf")).arg(action))
    };
    let mut first = start(&[], "copy");
    first.send("up\n");
    assert_eq!(first.line(), "up");
    let keeper = user.vms.keeper();
    (start(&["--epc=64M"], "copy").finish()).expect_failure("cannot listen on");
    first.finish().expect_status(0);
    // The keeper learns of the program's end a moment after the runner does.
    eventually("the port", || {
        (start(&["--epc=64M"], "copy").finish().status == Some(0)).then_some(())
    });
    assert_ne!(user.vms.keeper(), keeper);
}

#[test]
fn sign_lays_a_release_out_as_the_manifest_says() {
    let user = User::new();
    let sign = |settings: &str, more: &[&str]| {
        let manifest =
            format!("[package]\nname = 'seal'\n[package.metadata.fortanix-sgx]\n{settings}\n");
        fs::write(user.path("project/Cargo.toml"), manifest).unwrap();
        let mut command = user.command("nestedsgx");
        command.current_dir(user.path("project/below"));
        command.args(["sign", "seal", "--svn=3", "--key"]);
        finish(command.arg(build("samples/signing-key.pem")).args(more))
    };
    fs::create_dir(user.path("project/below")).unwrap();
    fs::copy(build("tests/seal.elf"), user.path("project/below/seal")).unwrap();
    let sizes = "heap-size = 0x100000\nstack-size = 0x10000\nthreads = 8\ndebug = true";
    let output = sign(sizes, &["--isv-prod-id=7"]).expect_status(0);
    assert_eq!(output.errors(), "");
    // The sample has the same sizes, and is no debug enclave.
    let expected = &inspect(&build("samples/seal.sig"))["mrenclave"];
    let [enclave, signature] =
        ["sgxs", "sig"].map(|it| inspect(&user.path("project/below/seal").with_extension(it)));
    assert_eq!(
        [&enclave["mrenclave"], &signature["mrenclave"]],
        [expected; 2]
    );
    assert_eq!(
        json!([
            signature["isv_prod_id"],
            signature["isv_svn"],
            signature["attributes"]
        ]),
        json!([7, 3, { "flags": "0x4", "xfrm": "0x7" }])
    );

    let warnings = sign("heap-size = 0x10000", &[]).errors();
    assert!(
        warnings.contains("does not set `threads`") && warnings.contains("had ISVPRODID 7"),
        "{warnings}"
    );
    for (more, words) in [
        ("--output=seal", "would replace the enclave"),
        ("--output=seal-1.2", "as in NAME.sgxs"),
        ("--manifest-path=none", "none"),
        ("--family-id=other", "is for an image"),
    ] {
        assert!(
            sign(sizes, &[more])
                .expect_status(2)
                .errors()
                .contains(words),
            "{more}"
        );
    }
    assert_eq!(
        names_in(&user.path("project/below")),
        ["seal", "seal.sgxs", "seal.sig"]
    );
    assert_eq!(user.litter(), [""; 0]);
}

#[test]
fn new_writes_a_whole_project_or_nothing() {
    let user = User::new();
    let new = |words: &[&str]| finish(user.command("nestedsgx").arg("new").args(words));
    fs::create_dir_all(user.path("project/a b/empty")).unwrap();
    new(&["a b/empty", "--port=1234"]).expect_status(0);
    let read = |name| fs::read_to_string(user.path("project/a b/empty").join(name)).unwrap();
    assert!(read("Cargo.toml").contains("name = \"empty\""));
    for name in [".cargo/config.toml", "src/main.rs", "client.py"] {
        assert!(
            read(name).contains("1234") && !read(name).contains("8443"),
            "{name}"
        );
    }
    for (name, words) in [
        ("a b/empty", "not an empty folder"),
        ("a\"b", "cannot name a package"),
        ("1st", "cannot name a package"),
        ("test", "is taken"),
    ] {
        assert!(
            new(&[name]).expect_status(2).errors().contains(words),
            "{name}"
        );
    }
    assert_eq!(names_in(&user.path("project")), ["a b"]);
    assert_eq!(names_in(&user.path("project/a b")), ["empty"]);
}

#[test]
fn a_slip_is_named_before_the_boot() {
    let (user, elf) = (User::new(), build("tests/seal.elf"));
    let (elf, small) = (elf.to_str().unwrap(), "heap-size = 0x10000");
    let key = user.path("project/usual.pem");
    finish(user.command("openssl").args(["genrsa", "-out"]).arg(key)).expect_status(0);
    let cases: [(&str, &[&str], &str); 8] = [
        ("heap-size = 1000", &[elf], "heap-size must be a positive"),
        (small, &["none"], "cannot read \"none\""),
        (small, &["/bin/sh"], "is it built for x86_64-fortanix"),
        (small, &["--key", "none", elf], "No such file"),
        (small, &["--key", "usual.pem", elf], "genrsa -3"),
        (small, &["--cpus", "0", elf], "--cpus must be from 1"),
        (small, &["--keep", "--cpus=0", elf], "--cpus must be from 1"),
        ("runner = 'none'", &[elf], "\"none\" is not found in PATH"),
    ];
    for (settings, arguments, words) in cases {
        finish(user.own_runner(settings).args(arguments)).expect_failure(words);
    }
    finish(user.own_runner("").args(["--cpus=x", elf])).expect_status(125);
    let mut by_hand = user.own_runner("");
    finish(by_hand.env_remove("CARGO_MANIFEST_DIR").arg(elf)).expect_failure("is not set");
    assert_eq!(user.litter(), [""; 0]);
}

#[test]
fn a_tool_that_is_not_beside_the_command_comes_from_the_path_or_is_named() {
    let (user, prefix) = (User::new(), scratch());
    let command = prefix.path().join("nestedsgx");
    fs::hard_link(build("bin/nestedsgx"), &command).unwrap();
    for tool in ["ftxsgx-elf2sgxs", "sgxs-sign", "ftxsgx-runner"] {
        let mut runner = user.runner(&command, "");
        finish(runner.env("PATH", user.path("bin")).arg("none"))
            .expect_failure(&format!("{tool} is neither beside {command:?} nor in PATH"));
        symlink(build("bin").join(tool), user.path("bin").join(tool)).unwrap();
    }
    finish(user.runner(&command, "").arg("none")).expect_failure("cannot read \"none\"");
}

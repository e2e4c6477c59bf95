//! `run --kernel`, `--initrd` and `--disk`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use nestedsgx::image::Image;
use system_tests::{Process, Signal, build, run, scratch};

/// A name that QEMU would take for a protocol and a list of properties, if it could.
const DISK: &str = "nbd:a,readonly=on,b c";

/// The console of the guest of `tests/guest/own-guest`.
struct Console(Process);

impl Console {
    fn until(&mut self, is_last: impl Fn(&str) -> bool) -> String {
        let mut text = String::new();
        loop {
            let line = self.0.line();
            text += &format!("{}\n", line.trim_end());
            if is_last(line.trim_end()) {
                return text;
            }
        }
    }

    /// Types a command, and returns what follows its echo.
    #[track_caller]
    fn expect(&mut self, command: &str, status: u8) -> String {
        self.0.send(format!("{command}\n"));
        let text = self.until(|line| line.starts_with("status "));
        assert!(text.ends_with(&format!("status {status}\n")), "{text}");
        text.split_once(command).unwrap().1.to_owned()
    }
}

/// One boot covers the other image too, and the checks of a guest that has only the command.
#[test]
fn an_own_kernel_boots_with_its_initrd_its_disk_and_the_console() {
    let folder = scratch();
    let path = |name| folder.path().join(name);
    symlink(build("lib/nestedsgx/vmlinuz"), path("k,1")).unwrap();
    symlink(build("tests/own-initrd.cpio"), path("i,2")).unwrap();
    fs::write(path(DISK), format!("{:4096}", "from the host\n")).unwrap();
    let image = build("lib/nestedsgx/nestedsgx-vmsa-in-ram.igvm");
    let options = [
        ["--kernel", "k,1"],
        ["--initrd", "i,2"],
        ["--disk", DISK],
        ["--kernel-arg", "quiet"],
        ["--image", image.to_str().unwrap()],
        ["--boot-log", "boot.log"],
    ];
    let mut console = Console(Process::start(&mut run(&folder, options.as_flattened())));
    console.until(|line| line.ends_with("ready"));

    assert!(
        console
            .expect("head -n1 /dev/vda", 0)
            .contains("from the host")
    );
    console.expect("echo from the guest >/dev/vda", 0);

    let report = console.expect("nestedsgx doctor", 1);
    assert!(report.contains("nestedsgx is not loaded"), "{report}");
    assert!(console.expect("nestedsgx selftest", 2).contains("modprobe"));
    console.expect("insmod /nestedsgx.ko", 0);
    let certificates = "mount -t tmpfs certs /modules; export NESTEDSGX_CERTS=/modules; \
        for name in vcek ask; do \
        cat /sys/firmware/qemu_fw_cfg/by_name/opt/nestedsgx/certs/$name.der/raw >/modules/$name.der; done";
    console.expect(certificates, 0);
    let report = console.expect("nestedsgx doctor", 0);
    assert!(report.contains("ok    vcek.der, ask.der"), "{report}");

    let measurement = |path| hex::encode(Image::open(path).unwrap().measurement());
    let other = build("lib/nestedsgx/nestedsgx.igvm");
    let selftest = "nestedsgx selftest launch --measurement";
    console.expect(&format!("{selftest} {}", measurement(&image)), 0);
    let report = console.expect(&format!("{selftest} {}", measurement(&other)), 1);
    assert!(report.contains("not the expected measurement"), "{report}");

    console.0.send("echo o >/proc/sysrq-trigger\n");
    assert_eq!(console.0.wait().expect_status(0).errors(), "");
    assert!(
        fs::read(path(DISK))
            .unwrap()
            .starts_with(b"from the guest\n")
    );
    assert!(
        fs::read_to_string(path("boot.log"))
            .unwrap()
            .contains("\nstatus 2\n")
    );
}

#[test]
fn without_a_kernel_ovmf_boots_the_disk() {
    let folder = scratch();
    let disk = File::create_new(folder.path().join(DISK)).unwrap();
    disk.set_len(4 << 20).unwrap();
    fatfs::format_volume(&disk, fatfs::FormatVolumeOptions::new()).unwrap();
    let volume = fatfs::FileSystem::new(&disk, fatfs::FsOptions::new()).unwrap();
    let boot = volume
        .root_dir()
        .create_dir("EFI")
        .unwrap()
        .create_dir("BOOT")
        .unwrap();
    let loader = fs::read(build("tests/loader.efi")).unwrap();
    boot.create_file("BOOTX64.EFI")
        .unwrap()
        .write_all(&loader)
        .unwrap();
    drop(boot);
    volume.unmount().unwrap();

    let output = Process::start(&mut run(&folder, &["--cpus", "1", "--disk", DISK])).finish();
    assert!(output.text().contains("booted from the disk"), "{output:?}");
    output.expect_status(0);
}

#[test]
fn a_guest_that_never_ends_is_stopped_by_a_timeout_a_signal_or_the_escape_key() {
    let folder = scratch();
    fs::write(folder.path().join("blank"), [0; 512]).unwrap();
    let start = |option| Process::start(&mut run(&folder, &["--disk=blank", option]));
    start("--timeout=0.5").finish().expect_status(124);

    let mut process = start("--stop-timeout=0.5");
    process.qemu();
    process.signal(Signal::TERM);
    let errors = process.finish().expect_status(143).errors();
    assert!(errors.contains("power was cut"), "{errors}");

    let mut process = start("--cpus=1");
    process.qemu();
    process.signal(Signal::INT);
    assert_eq!(process.finish().expect_status(130).errors(), "");

    let mut process = start("--cpus=1");
    process.send("\x01x");
    process.finish().expect_status(0);
}

#[test]
fn a_stopped_vm_is_no_success() {
    let folder = scratch();
    fs::write(folder.path().join("blank"), [0; 512]).unwrap();
    let mut command = run(&folder, &["--disk=blank", "--misbehave=short-xsave"]);
    (Process::start(&mut command).finish()).expect_failure("impossible XSAVE area");
}

#[test]
fn wrong_files_and_options_cost_no_boot() {
    let folder = scratch();
    fs::write(folder.path().join("text"), "text").unwrap();
    fs::write(folder.path().join("qcow2"), b"QFI\xfb").unwrap();
    symlink(build("lib/nestedsgx/vmlinuz"), folder.path().join("linux")).unwrap();
    let attempt = |words: &str| {
        let mut command = std::process::Command::new(build("bin/nestedsgx"));
        Process::start(
            command
                .current_dir(&folder)
                .arg("run")
                .args(words.split(' ')),
        )
        .finish()
    };
    for (options, words) in [
        ("--kernel none", r#"cannot read the kernel "none""#),
        ("--kernel text", "not a Linux kernel"),
        ("--kernel linux --initrd .", "is not a file"),
        ("--disk none", r#"cannot read the disk "none""#),
        ("--disk /dev/null", "neither a file nor a block device"),
        ("--disk qcow2", "put qcow2: before its name"),
        ("--disk qcow2:text", "not a qcow2 image"),
        (
            "--disk text --kernel-arg quiet",
            "--kernel-arg needs --kernel",
        ),
    ] {
        attempt(options).expect_failure(words);
    }
    for (options, words) in [
        ("--disk text -- true", "cannot be used with '[PROGRAM]"),
        ("--initrd text -- true", "cannot be used with '[PROGRAM]"),
        ("--kernel linux --write .", "cannot be used with '--write"),
        ("--disk text --initrd text", "--kernel <FILE>"),
    ] {
        let errors = attempt(options).expect_status(125).errors();
        assert!(errors.contains(words), "{errors}");
    }
}

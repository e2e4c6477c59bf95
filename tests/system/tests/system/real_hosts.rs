//! What can be checked of `run --host kvm` without SEV-SNP: the images, and the command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use nestedsgx::image::{Image, VmsaPlace};
use system_tests::{Output, Process, build, run, scratch};

const IMAGE: &str = "lib/nestedsgx/nestedsgx.igvm";
const KVM: [&str; 3] = ["--host", "kvm", "--print-command"];

/// The words that a shell makes of the printed command.
fn words(output: Output) -> Vec<String> {
    let script = format!("printf '%s\\0' {}", output.expect_status(0).text());
    let output = Process::start(Command::new("sh").args(["-c", &script])).finish();
    output
        .expect_status(0)
        .text()
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

fn values<'a>(words: &'a [String], option: &str) -> Vec<&'a str> {
    let pairs = words.windows(2).filter(|pair| pair[0] == option);
    pairs.map(|pair| pair[1].as_str()).collect()
}

fn print(folder: &impl AsRef<Path>, options: &[&str]) -> Output {
    Process::start(&mut run(folder, &[&KVM, options].concat())).finish()
}

#[test]
fn both_built_images_keep_the_rules_of_qemus_loader_and_of_kvm() {
    for (path, place) in [
        (IMAGE, VmsaPlace::Fixed),
        ("lib/nestedsgx/nestedsgx-vmsa-in-ram.igvm", VmsaPlace::InRam),
    ] {
        let image = Image::open(&build(path)).unwrap();
        assert_eq!(image.check_for_kvm().unwrap(), place);
    }
}

#[test]
fn the_command_line_is_that_of_a_host_with_planes() {
    let words = words(print(&scratch(), &["--cpus=64", "--memory=8G", "--epc=1G"]));
    let [machine] = values(&words, "-machine")[..] else {
        panic!("{words:?}");
    };
    for property in [
        "q35",
        "confidential-guest-support=snp",
        "igvm-cfg=image",
        "memory-backend=ram",
        "kernel-irqchip=split",
        "device-plane=2",
    ] {
        assert!(
            machine.split(',').any(|found| found == property),
            "{machine}"
        );
    }
    let objects = [
        "memory-backend-memfd,id=ram,size=8192M,share=on,prealloc=off,reserve=off",
        "sev-snp-guest,id=snp,cbitpos=CBIT,reduced-phys-bits=1,policy=0x30000",
        &format!("igvm-cfg,id=image,file={}", build(IMAGE).display()),
    ];
    let any_c_bit = |object: &str| object.replace("=51,", "=CBIT,").replace("=47,", "=CBIT,");
    assert_eq!(
        Vec::from_iter(values(&words, "-object").into_iter().map(any_c_bit)),
        objects
    );
    for (option, value) in [
        ("-accel", "kvm"),
        ("-cpu", "EPYC-v4,invtsc=on"),
        ("-smp", "64"),
        ("-m", "8192M"),
        ("-fw_cfg", "name=opt/nestedsgx/epc-size,string=1073741824"),
        (
            "-append",
            "nosgx console=ttyS0 panic=-1 loglevel=4 efi=noruntime initcall_blacklist=dmi_init",
        ),
    ] {
        assert_eq!(values(&words, option), [value]);
    }
    assert!(values(&words, "-bios").is_empty(), "{words:?}");
    let mut pci = values(&words, "-device")
        .into_iter()
        .filter(|device| device.contains("-pci,"));
    assert!(
        pci.all(|device| device.contains("iommu_platform=on")),
        "{words:?}"
    );
}

#[test]
fn a_resident_launch_is_asked_of_the_monitor_and_expected_by_the_driver() {
    let words = words(print(&scratch(), &["--resident"]));
    let files = values(&words, "-fw_cfg");
    assert!(
        files.contains(&"name=opt/nestedsgx/resident,string=1"),
        "{files:?}"
    );
    let line = values(&words, "-append")[0];
    assert!(line.ends_with(" nestedsgx.expect_resident=1"), "{line}");
}

#[test]
fn the_processor_model_is_one_value_for_qemu_and_only_for_kvm() {
    let folder = scratch();
    let words = words(print(&folder, &["--cpu-model=EPYC-Genoa,-la57,pmu=off"]));
    let expected = "EPYC-Genoa,invtsc=on,la57=off,pmu=off";
    assert_eq!(values(&words, "-cpu"), [expected]);

    let refused = print(&folder, &["--cpu-model=host -S"]);
    assert_ne!(refused.status, Some(0), "{refused:?}");
    assert!(refused.errors().contains("expected a model"), "{refused:?}");
    for subcommand in [["run", "true"], ["start", "never-started"]] {
        let mut command = Command::new(build("bin/nestedsgx"));
        command.args([subcommand[0], "--cpu-model=host", subcommand[1]]);
        let output = Process::start(command.current_dir(&folder)).finish();
        output.expect_failure("--cpu-model is for --host kvm");
    }
}

/// QEMU lays memory out in the same way under TCG, and refuses a processor that cannot address it.
/// The last VM is the largest of all: its default memory is more than `--memory` may ask for.
#[test]
fn qemu_accepts_every_size_of_memory_that_the_options_allow() {
    for size in [
        "--memory=960G",
        "--memory=980G",
        "--memory=1024G",
        "--epc=1024G",
    ] {
        let words = words(print(&scratch(), &[size]));
        let needs_kvm = ["confidential-", "igvm-", "kernel-irqchip", "device-plane"];
        let mut machine = Vec::from_iter(values(&words, "-machine")[0].split(','));
        machine.retain(|property| !needs_kvm.iter().any(|name| property.starts_with(name)));

        let mut qemu = Command::new(build("lib/nestedsgx/qemu-system-x86_64"));
        qemu.args(["-nodefaults", "-S", "-display", "none", "-monitor", "stdio"])
            .args(["-accel", "tcg", "-machine", &machine.join(",")]);
        for option in ["-m", "-cpu", "-object"] {
            qemu.args([option, values(&words, option)[0]]);
        }
        let mut qemu = Process::start(&mut qemu);
        qemu.send("quit\n");
        let output = qemu.finish();
        assert_eq!(output.status, Some(0), "{size}: {output:?}");
    }
}

#[test]
fn paths_stay_text_for_the_shell_and_for_qemu() {
    let folder = scratch();
    let (image, disk) = ("a,id=b '$(x)'", "c,d \"`y`\"\n");
    fs::copy(build(IMAGE), folder.path().join(image)).unwrap();
    fs::write(folder.path().join(disk), "disk").unwrap();
    let words = words(print(
        &folder,
        &["--image", image, "--disk", disk, "--forward=2222:22"],
    ));
    let escaped = |name: &str| format!("={}/{}", folder.path().display(), name.replace(',', ",,"));
    assert!(
        values(&words, "-object")[2].ends_with(&escaped(image)),
        "{words:?}"
    );
    assert!(
        values(&words, "-blockdev")[0].ends_with(&escaped(disk)),
        "{words:?}"
    );
    let network = "user,id=network,ipv6=off,restrict=on,hostfwd=tcp:127.0.0.1:2222-:22";
    assert_eq!(values(&words, "-netdev"), [network]);
}

#[test]
fn the_printed_command_for_the_emulator_runs_in_a_shell() {
    let folder = scratch();
    fs::write(folder.path().join("blank"), [0; 512]).unwrap();
    let options = [
        "--print-command",
        "--disk=blank",
        "--misbehave=short-xsave",
        "--state=chip",
    ];
    let words = words(Process::start(&mut run(&folder, &options)).finish());
    assert!(!folder.path().join("chip").exists());
    let output = Process::start(Command::new(&words[0]).args(&words[1..])).finish();
    assert!(
        output.text().contains("impossible XSAVE area"),
        "{output:?}"
    );
    assert!(output.errors().contains("measurement "), "{output:?}");
}

#[test]
fn the_emulators_options_are_refused_by_name_and_no_key_is_made() {
    let folder = scratch();
    let attempt = |options: &[&str]| {
        let mut command = run(&folder, &[&["--host", "kvm"], options].concat());
        let command = command
            .env("NESTEDSGX_CACHE", folder.path())
            .env("NESTEDSGX_QEMU", "");
        Process::start(command.arg("true")).finish()
    };
    for option in [
        "--state=chip",
        "--tcb=1,2,3,4",
        "--throttle=2",
        "--misbehave=late-ticks",
        "--stats=stats",
        "--count-instructions",
        "--apic-id-zero",
    ] {
        let name = option.split('=').next().unwrap();
        attempt(&[option]).expect_failure(&format!("{name} is for the emulator"));
    }
    // Debian's QEMU has no planes, so this holds on any machine.
    attempt(&[]).expect_failure("`nestedsgx doctor --host kvm` lists all that is missing");
    attempt(&["--print-command"]).expect_status(0);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn an_own_guest_gets_the_hosts_certificates_and_nothing_else_of_their_folder() {
    let folder = scratch();
    let path = |name| folder.path().join(name);
    let openssl =
        "openssl ecparam -name secp384r1 -genkey -out key.pem
        openssl req -x509 -sha384 -key key.pem -out ark.pem -subj /CN=ARK
        openssl req -x509 -sha384 -key key.pem -CA ark.pem -CAkey key.pem -out vcek.pem -subj /CN=VCEK";
    let mut shell = Command::new("sh");
    (Process::start(shell.args(["-ec", openssl]).current_dir(&folder)).finish()).expect_status(0);
    let attempt = || {
        let mut command = run(&folder, &[&KVM[..], &["--disk=ark.pem"]].concat());
        Process::start(command.env("NESTEDSGX_CERTS", folder.path())).finish()
    };
    let expected = format!(
        "name=opt/nestedsgx/certs/vcek.pem,file={}",
        path("vcek.pem").display()
    );
    assert_eq!(values(&words(attempt()), "-fw_cfg")[1..], [expected]);

    fs::copy(path("key.pem"), path("ask.pem")).unwrap();
    attempt().expect_failure("ask.pem");
}

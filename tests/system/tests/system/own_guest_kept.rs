//! The life and the network of the user's own guest under `start`. The guest of
//! `tests/guest/own-guest` runs the script on its disk.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use serde_json::Value;
use system_tests::{PATIENCE, Process, Signal, Vms, build, eventually, free_port};

/// It takes the addresses of QEMU's network and of the test's, says that it is ready, and answers
/// the power button by writing to its disk and powering off.
const SCRIPT: &str = r#"
for card in /sys/class/net/eth*; do
    ip link set "${card##*/}" up
    case $(cat "$card/address") in
        52:54:00:12:34:56) ip address add 10.0.2.15/24 dev "${card##*/}"; ip route add default via 10.0.2.2 ;;
        *) ip address add 10.77.0.2/24 dev "${card##*/}" ;;
    esac
done
servant
(head -c24 /dev/input/event0 >/dev/null && echo '#pressed' >/dev/vda && echo o >/proc/sysrq-trigger) &
for port in /dev/vport*; do [ ! -e "$port" ] || echo ready >"$port"; done
echo serving
"#;

/// Makes that guest's disk in `folder`, and returns the options that boot it.
fn guest(folder: &tempfile::TempDir) -> Vec<String> {
    let disk = folder.path().join("disk");
    fs::write(&disk, format!("{:4096}", format!("#        \n{SCRIPT}"))).unwrap();
    let (kernel, initrd) = (
        build("lib/nestedsgx/vmlinuz"),
        build("tests/own-initrd.cpio"),
    );
    let files = [("kernel", kernel), ("initrd", initrd), ("disk", disk)];
    let files = files.map(|(option, path)| format!("--{option}={}", path.display()));
    let others = [
        "--cpus=1",
        "--kernel-arg=quiet",
        "--kernel-arg=script=/dev/vda",
    ];
    files.into_iter().chain(others.map(String::from)).collect()
}

fn was_pressed(folder: &tempfile::TempDir) -> bool {
    fs::read(folder.path().join("disk"))
        .unwrap()
        .starts_with(b"#pressed\n")
}

/// A network namespace of the test's own, in which this machine has the address 10.77.0.1 on the
/// interface `wire`, and 10.88.0.1 on none that a guest is on.
struct Namespace {
    _holder: Process,
    pid: String,
}

impl Namespace {
    fn with(wire: &str) -> Self {
        let script = format!(
            "{wire}; ip address add 10.77.0.1/24 dev wire; ip address add 10.88.0.1/32 dev lo
             ip link set lo up; ip link set wire up; echo $$; exec cat"
        );
        let mut command = Command::new("unshare");
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        let mut holder =
            Process::start(command.args(["--map-root-user", "--net", "sh", "-ec", &script]));
        Self {
            pid: holder.line(),
            _holder: holder,
        }
    }

    fn start(&self, command: &Command) -> Process {
        let mut inside = Command::new("nsenter");
        inside.args([
            "--target",
            &self.pid,
            "--user",
            "--net",
            "--preserve-credentials",
        ]);
        inside.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Process::start(inside.arg(command.get_program()).args(command.get_args()))
    }

    /// Sends one line to `servant`.
    fn ask(&self, address: &str, line: &str) -> Process {
        let client = format!(
            r#"exec 3<>/dev/tcp/{address} && echo "$0" >&3 && echo sent >&2 && exec cat <&3"#
        );
        self.start(Command::new("bash").args(["-c", &client, line]))
    }

    fn answer(&self, address: &str, line: &str) -> String {
        self.ask(address, line).finish().expect_status(0).text()
    }
}

fn only(vms: &Vms) -> Value {
    let [vm] = vms.list().try_into().unwrap();
    vm
}

#[test]
fn a_guest_on_a_bridge_is_launched_again_on_the_same_chip_and_stopped_by_its_power_button() {
    const IDENTITY: &str = "cat /sys/class/net/eth1/address; \
        base64 /sys/firmware/qemu_fw_cfg/by_name/opt/nestedsgx/certs/vcek.der/raw";
    const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    let namespace = Namespace::with("ip link add wire type bridge");
    let inside = |words: &[&str], more: &[String]| {
        namespace
            .start(vms.command(&folder, words).args(more))
            .finish()
    };
    let start = |words: &[&str]| inside(&[&["start", "own"], words].concat(), &guest(&folder));
    start(&["--bridge=lo"]).expect_failure("cannot join lo; it must be a bridge");
    start(&["--tap=wire"]).expect_failure("cannot use wire; it must be an unused tap device");
    start(&["--tap=none"]).expect_failure("there is no network interface none");
    start(&["--forward=10.99.0.1:80:80"]).expect_failure("this machine has no such address");
    start(&["--forward=[::1]:80:80"]).expect_failure("forwards only IPv4");
    let output = start(&[
        "--bridge=wire",
        "--forward=10.88.0.1:81:80",
        "--forward=82:80",
    ]);
    assert_eq!(output.expect_status(0).errors(), "");

    let (identity, boot) = (
        namespace.answer("10.77.0.2/80", IDENTITY),
        namespace.answer("10.77.0.2/80", BOOT),
    );
    assert!(identity.len() > 1000, "{identity}");
    for address in ["10.88.0.1/81", "127.0.0.1/82"] {
        assert_eq!(namespace.answer(address, BOOT), boot);
    }
    for address in ["127.0.0.1/81", "10.88.0.1/82"] {
        let errors = namespace.ask(address, BOOT).finish().errors();
        assert!(errors.contains("Connection refused"), "{errors}");
    }
    let vm = only(&vms);
    assert_eq!(
        (&vm["own_guest"], &vm["forwards"][0]["address"]),
        (&true.into(), &"10.88.0.1".into())
    );
    vms.nestedsgx(&["exec", "own", "true"])
        .expect_failure("takes no programs");

    let _client = namespace.ask("10.77.0.2/80", "reboot");
    for state in ["restarting", "running"] {
        eventually(state, || (only(&vms)["state"] == state).then_some(()));
    }
    assert_eq!(namespace.answer("10.77.0.2/80", IDENTITY), identity);
    assert_ne!(namespace.answer("10.88.0.1/81", BOOT), boot);

    assert_eq!(
        vms.nestedsgx(&["stop", "own"]).expect_status(0).errors(),
        ""
    );
    assert!(was_pressed(&folder) && vms.is_empty());
    let links = namespace
        .start(Command::new("cat").arg("/proc/net/dev"))
        .finish()
        .text();
    assert!(
        links.contains("wire") && !links.contains("nestedsgx"),
        "{links}"
    );
}

#[test]
fn in_the_foreground_a_guest_on_a_tap_tells_systemd_when_it_is_ready_and_fails_when_it_panics() {
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    let namespace = Namespace::with("ip tuntap add wire mode tap");
    let short = tempfile::tempdir_in("/tmp").unwrap();
    let systemd = UnixDatagram::bind(short.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let words = [
        "start",
        "own",
        "--foreground",
        "--tap=wire",
        "--mac=02:00:00:00:00:07",
    ];
    let mut command = vms.command(&folder, &words);
    command
        .args(guest(&folder))
        .env("NOTIFY_SOCKET", short.path().join("notify"));
    let mut keeper = namespace.start(&command);

    let mut message = [0; 64];
    let size = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..size], b"READY=1\nSTATUS=running\n");
    let address = namespace.answer("10.77.0.2/80", "cat /sys/class/net/eth0/address");
    assert_eq!(address, "02:00:00:00:00:07\n");

    let _client = namespace.ask("10.77.0.2/80", "echo c >/proc/sysrq-trigger");
    let output = keeper.finish().expect_status(125);
    assert!(
        output.errors().contains("the guest's kernel panicked"),
        "{output:?}"
    );
    assert!(output.text().contains("\nserving\n") && vms.is_empty());
}

#[test]
fn list_tells_a_power_off_from_a_crash() {
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    for (key, crashed, words) in [
        ("o", false, "the guest powered off"),
        ("b", true, "without shutting down"),
    ] {
        let port = free_port();
        let options = [guest(&folder), vec![format!("--forward={port}:80")]].concat();
        vms.start("own", &Vec::from_iter(options.iter().map(String::as_str)));
        let client = format!("echo 'echo {key} >/proc/sysrq-trigger' >/dev/tcp/127.0.0.1/{port}");
        (Process::start(Command::new("bash").args(["-c", &client])).finish()).expect_status(0);
        let vm = eventually("the end", || {
            Some(only(&vms)).filter(|vm| vm["state"] == "ended")
        });
        assert_eq!(vm["crashed"], crashed);
        assert!(vm["ending"].as_str().unwrap().contains(words), "{vm}");
    }
}

/// The signal comes long before the guest can hear the button.
#[test]
fn sigterm_to_run_presses_the_power_button_until_the_guest_answers() {
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    let mut command = vms.command(&folder, &["run", "--stop-timeout=290"]);
    let mut process = Process::start(command.args(guest(&folder)));
    process.qemu();
    process.signal(Signal::TERM);
    assert_eq!(process.wait().expect_status(143).errors(), "");
    assert!(was_pressed(&folder));
}

#[test]
fn a_disk_is_never_replaced_and_a_failed_build_leaves_nothing() {
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    let keygen = ["-q", "-t", "ed25519", "-N", "", "-f", "key"];
    (Process::start(Command::new("ssh-keygen").args(keygen).current_dir(&folder)).finish())
        .expect_status(0);
    let packages = format!("--packages={}", build("tests/dist").display());
    for (words, status, cause) in [
        (
            "key --ssh-key=key.pub",
            1,
            "exists, and may hold a guest's data",
        ),
        ("new --ssh-key=key", 1, "it is a private key"),
        ("new --ssh-key=key.pub --size=1G", 1, "--size must be"),
        (
            "new --ssh-key=key.pub --include=a,-y",
            2,
            "the name of a Debian package",
        ),
        (
            "new --ssh-key=key.pub --mirror=copy:///no/mirror",
            1,
            "mmdebstrap's output ends with",
        ),
    ] {
        let mut command = vms.command(&folder, &["disk", &packages]);
        let errors = Process::start(command.args(words.split(' ')))
            .finish()
            .expect_status(status)
            .errors();
        assert!(errors.contains(cause), "{errors}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}

#[test]
fn a_guest_that_never_answers_is_not_ready_and_loses_its_power_after_the_stated_time() {
    let (vms, folder) = (Vms::default(), system_tests::scratch());
    fs::write(folder.path().join("blank"), [0; 512]).unwrap();
    let disk = format!("--disk={}/blank", folder.path().display());
    let errors = vms
        .nestedsgx(&["start", "own", &disk, "--timeout=8"])
        .expect_status(124)
        .errors();
    assert!(
        errors.contains("timed out after 8s") && vms.is_empty(),
        "{errors}"
    );

    vms.start("own", &[&disk, "--no-wait", "--stop-timeout=1"]);
    let errors = vms.nestedsgx(&["stop", "own"]).expect_status(0).errors();
    assert!(
        errors.contains("power was cut") && errors.contains("up to 1s"),
        "{errors}"
    );
    assert!(vms.is_empty());
}

//! The samples that speak attested TLS, and the services beneath them.

use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::{io, thread};

use sha2::{Digest, Sha256};
use system_tests::{eventually, report_skipped};

use super::*;

/// An enclave that runs in the background of a guest.
struct Listener {
    /// The path of its files, less their extensions.
    files: PathBuf,
}

impl Listener {
    /// Returns once the enclave listens.
    fn start(vm: &mut Vm, sgxs: &Path, arguments: &str) -> Self {
        let files = vm
            .guest
            .folder()
            .join(new_path("enclave").file_name().unwrap());
        vm.guest.succeed(&format!(
            "f={files:?}; touch $f.out $f.err
             (
                 {RUNNER} {sgxs:?} {arguments} 127.0.0.1:{GUEST_PORT} >$f.out 2>$f.err &
                 echo $! >$f.pid; wait $! && echo 0 >$f.status || echo $? >$f.status
             ) &
             until grep -q listening $f.out $f.err; do kill -0 $! || {{ cat $f.err >&2; exit 1; }}; sleep 0.2; done"
        ));
        Self { files }
    }

    fn read(&self, extension: &str) -> Vec<u8> {
        fs::read(self.files.with_extension(extension)).unwrap_or_default()
    }

    fn kill(self, vm: &mut Vm) {
        let pid = String::from_utf8(self.read("pid")).unwrap();
        vm.guest.succeed(&format!("kill -KILL {pid}"));
        self.wait();
    }

    fn wait(self) -> Output {
        let status = || {
            String::from_utf8(self.read("status"))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Output {
            status: Some(eventually("the enclave to end", status)),
            stdout: self.read("out"),
            stderr: self.read("err"),
        }
    }
}

#[test]
fn the_tls_client_sends_its_secret_to_the_expected_enclave_only() {
    const SECRET: &[u8] = b"the password";
    let vm = &mut home();
    let server = Listener::start(vm, &build("samples/attested-tls.sgxs"), "");
    let address = format!("127.0.0.1:{}", vm.port);
    let client = |sample, chip: &Path| {
        let (policy, root) = (policy(Some(sample)), chip.join("ark.pem"));
        host(
            "samples/attested-tls-client",
            &[&address, &policy, &root],
            SECRET,
        )
    };
    let other_enclave = client("hello", &CHIP);
    let other_root = client("attested-tls", &OTHER_CHIP);
    let accepted = client("attested-tls", &CHIP);
    let log = eventually("the server's log", || {
        let log = String::from_utf8(server.read("out")).unwrap();
        (log.matches('\n').count() == 4).then_some(log)
    });
    server.kill(vm);

    expect_refusal(other_enclave, "mrenclave_mismatch");
    expect_refusal(other_root, "refused the peer");
    let (enclave, digest) = (
        mrenclave("attested-tls"),
        hex::encode(Sha256::digest(SECRET)),
    );
    assert_eq!(
        accepted.expect_status(0).text(),
        format!("verified enclave {enclave}\nsent the secret; its SHA-256 is {digest}\n")
    );
    let events: Vec<_> = log
        .lines()
        .filter_map(|line| line.split(':').next())
        .collect();
    assert_eq!(
        events[1..],
        ["lost a client", "lost a client", "received a secret"]
    );
}

/// The program in the manual, compiled against the C library.
fn go_client() -> PathBuf {
    let page = fs::read_to_string(checkout("docs/reference/bindings.md")).unwrap();
    let (_, rest) = page.split_once("```go\n").unwrap();
    let source = new_file("main.go", rest.split_once("```").unwrap().0);
    let (program, library) = (new_path("go-client"), build("lib").display().to_string());
    let script = r#"test -z "$(gofmt -l "$0")" && go vet "$0" && go build -o "$1" "$0""#;
    let mut command = Command::new("sh");
    (command.args(["-c", script]).args([&source, &program]))
        .env("GOTOOLCHAIN", "local")
        .env("CGO_CFLAGS", format!("-I{}", build("include").display()))
        .env("CGO_LDFLAGS", format!("-L{library} -Wl,-rpath,{library}"));
    Process::start(&mut command).finish().expect_status(0);
    program
}

#[test]
fn the_manuals_go_client_connects_to_the_expected_enclave_only() {
    if Command::new("go").arg("version").output().is_err() {
        return report_skipped("the manual's Go client", "go");
    }
    let (client, vm) = (go_client(), &mut home());
    let server = Listener::start(vm, &build("samples/attested-tls.sgxs"), "");
    let (address, root) = (format!("127.0.0.1:{}", vm.port), CHIP.join("ark.pem"));
    let [accepted, other] = ["attested-tls", "hello"]
        .map(|sample| host(&client, &[&address, &policy(Some(sample)), &root], b""));
    server.kill(vm);
    assert!(line(accepted).ends_with(&mrenclave("attested-tls")));
    expect_refusal(other, "mrenclave_mismatch");
}

#[test]
fn each_program_has_its_own_store_which_no_other_user_reaches() {
    let output = home().guest.run(
        r#"cat >ask <<'END'
           exec 3<>/dev/tcp/127.0.0.1/$NESTEDSGX_STORE_PORT
           printf "W\1\0\0\0\1$1x" >&3 && od -An -tu1 <&3
END
           serve="nestedsgx-quote serve --free-ports --store"
           $serve outer sh -c "$serve inner bash ask a; bash ask b
               setpriv --reuid 54321 bash -c \"\$(cat ask)\" - c 2>/dev/null || true"
           echo inner/* outer/*"#,
    );
    let done = "   0   0   0   0   0\n";
    assert_eq!(
        output.text(),
        format!("{done}{done}inner/a outer/b\n"),
        "{output:?}"
    );
    assert!(output.errors().contains("another user's"), "{output:?}");
}

/// The `key-transfer` enclave for [`IMAGE`] on these chips.
pub fn key_keeper(chips: &[&Path]) -> PathBuf {
    let script = checkout("samples/key-transfer/configure");
    let (sgxs, policy) = (new_path("keeper.sgxs"), policy(None));
    let roots: Vec<_> = chips.iter().map(|chip| chip.join("ark.pem")).collect();
    let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&sgxs, &policy];
    arguments.extend(roots.iter().map(|root| root as &dyn AsRef<OsStr>));
    host(script, &arguments, b"").expect_status(0);
    sgxs
}

/// Runs a sender and a receiver, carries their bytes, and returns what each has left.
pub fn transfer(blob: &str, from: (&mut Vm, &Path), to: (&mut Vm, &Path)) -> [Output; 2] {
    let [one, other] = [from.0.port, to.0.port];
    let ends = [
        Listener::start(from.0, from.1, &format!("send {blob} listen")),
        Listener::start(to.0, to.1, "receive listen"),
    ];
    let sockets = [one, other].map(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap());
    for (source, sink) in [(0, 1), (1, 0)] {
        let [mut source, mut sink] = [source, sink].map(|end| sockets[end].try_clone().unwrap());
        thread::spawn(move || {
            let _ = io::copy(&mut source, &mut sink);
            sink.shutdown(Shutdown::Write)
        });
    }
    ends.map(Listener::wait)
}

#[test]
fn sealed_data_dies_with_its_chip_but_a_key_can_be_handed_to_an_attested_peer() {
    let there = &mut Vm::boot(&OTHER_CHIP, &IMAGE, TCB, &[]);
    sealing::opens_nothing_from_home(there);

    let here = &mut home();
    let (keeper, narrow) = (key_keeper(&[&CHIP, &OTHER_CHIP]), key_keeper(&[&CHIP]));
    let run = |vm: &mut Vm, sgxs: &Path, arguments: &str| {
        line(vm.guest.run(&format!("{RUNNER} {sgxs:?} {arguments}")))
    };
    let blob = run(here, &keeper, "new");
    let [sender, receiver] = transfer(&blob, (here, &keeper), (there, &keeper));
    sender.expect_status(0);
    assert_eq!(
        run(there, &keeper, &format!("fingerprint {}", line(receiver))),
        run(here, &keeper, &format!("fingerprint {blob}"))
    );

    // A copy with another policy is another enclave.
    let [sender, receiver] = transfer(&blob, (here, &keeper), (there, &narrow));
    expect_refusal(sender, "mrenclave_mismatch");
    expect_refusal(receiver, "mrenclave_mismatch");

    // The right enclave, on a chip that it does not trust.
    let blob = run(here, &narrow, "new");
    let [sender, receiver] = transfer(&blob, (here, &narrow), (there, &narrow));
    expect_refusal(sender, "refused the peer");
    expect_refusal(receiver, "the peer sent no key");
}

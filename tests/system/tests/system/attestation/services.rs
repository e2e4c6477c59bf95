//! The SVSM attestation protocol, through stock Linux's configfs-tsm. One boot makes all the evidence.

use nestedsgx_abi::call::PROTOCOL_VERSION;
use nestedsgx_abi::quote::{Quote, aik_report_data};
use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};
use serde_json::json;
use sha2::{Digest, Sha512};
use zerocopy::{FromBytes, IntoBytes};

use super::*;

const SGX: &str = "6f1d3a52-8c47-4e0b-9b6a-2d5e7c41a9f3";
const LOG: &str = "9c2e7b14-6d35-4a8f-b1c0-5e83d7f24a69";
const LOCK: &str = "5a7f30c8-e214-4d69-8b3e-c60d92a1f475";
const EPC_BYTES: u64 = 34 << 20;

/// `get NAME NONCE` leaves NAME.report and NAME.manifest. Every other request is throttled, so it
/// asks three times, and notes each failure in NAME.errors.
const SCRIPT: &str = r#"
    entry=/sys/kernel/config/tsm/report/nestedsgx
    mkdir -p $entry
    get() {
        cat "$2" >$entry/inblob
        for try in 1 2 3; do
            cat $entry/outblob >"$1.report" 2>>"$1.errors" || continue
            cat $entry/manifestblob >"$1.manifest"
            return
        done
    }
    id -u >user
    cp -r /run/nestedsgx/certs .
    nestedsgx-quote serve ftxsgx-runner --signature coresident "$BUILD/samples/quote.sgxs" 01 >quote

    echo 2 >$entry/privlevel
    get vmpl2 hash
    get own-aik-vmpl2 own-aik

    echo svsm >$entry/service_provider
    get all nonce
    tail -c +$((628 + 0x50 + 1)) quote | head -c 64 >monitors-aik
    get monitors-aik monitors-aik
    get own-aik own-aik
    head -c 63 nonce >short
    get short short
    echo "$1" >$entry/service_guid
    get sgx nonce
    get own-aik-sgx own-aik
    echo 00000000-0000-0000-0000-000000000001 >$entry/service_guid
    get unknown nonce
"#;

/// The key with which a guest would like to sign quotes in the AIK's place.
fn own_key() -> (SigningKey, [u8; 96]) {
    let key = SigningKey::from_slice(&[7; 48]).unwrap();
    let point = key.verifying_key().to_sec1_point(false);
    (key, point.as_bytes()[1..].try_into().unwrap())
}

/// The folder in which [`SCRIPT`] has run, as a user who is not the guest's root.
static RECORD: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch().keep();
    let nonce = Sha512::digest("a nonce");
    let hash = Sha512::digest([&nonce[..], &services_manifest()].concat());
    fs::write(folder.join("nonce"), nonce).unwrap();
    fs::write(folder.join("hash"), hash).unwrap();
    fs::write(folder.join("own-aik"), aik_report_data(&own_key().1)).unwrap();
    let [state, image] = [&*CHIP, &*IMAGE].map(|path| path.to_str().unwrap());
    let mut options = vec!["--state", state, "--image", image];
    options.extend(["--cpus=1", "--sev-guest", "--throttle=2", "--epc=34M"]);
    let mut command = run(&folder, &options);
    command.args(["sh", "-ec", SCRIPT, "sh", SGX]);
    Process::start(&mut without_root(command))
        .finish()
        .expect_status(0);
    folder
});

/// The program gets the user of `run`, so if that is root, `run` goes into a user namespace.
fn without_root(command: Command) -> Command {
    if !rustix::process::geteuid().is_root() {
        return command;
    }
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--map-user=1000", "--map-group=1000"])
        .arg(command.get_program())
        .args(command.get_args())
        .envs(
            command
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        )
        .current_dir(command.get_current_dir().unwrap());
    unshare
}

fn read(name: &str) -> Vec<u8> {
    fs::read(RECORD.join(name)).unwrap()
}

fn failures(name: &str) -> usize {
    let errors = String::from_utf8(read(&format!("{name}.errors"))).unwrap();
    errors.matches("outblob: Invalid argument").count()
}

/// What `verify-report` says of a recorded report. Paths in `options` are relative to the record.
fn verify_report(name: &str, options: &str) -> Value {
    let mut command = Command::new(build("bin/nestedsgx"));
    command
        .current_dir(&*RECORD)
        .args(["verify-report", &format!("{name}.report"), "--json"])
        .args(["--cert", "certs", "--trust-root"])
        .arg(CHIP.join("ark.pem"))
        .args(options.split_whitespace());
    let output = Process::start(&mut command).finish();
    let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
    output.expect_status(if verdict["trusted"] == true { 0 } else { 1 });
    verdict
}

fn sgx_manifest() -> Vec<u8> {
    let numbers = [PROTOCOL_VERSION.into(), EPC_BYTES];
    [b"NestedSGX SGX v1", numbers.as_bytes()].concat()
}

/// That of a log which is off.
fn log_manifest() -> Vec<u8> {
    [&b"NestedSGX log v1"[..], &[0; 241]].concat()
}

/// That of a kernel which is not locked.
fn lock_manifest() -> Vec<u8> {
    [&b"NestedSGX lock 1"[..], &[0; 40]].concat()
}

/// The header's GUID, length and count, each service's GUID, offset and length, then their manifests.
fn services_manifest() -> Vec<u8> {
    let header = "bb9e8463923d7046a1ff58f9c94b87bb b9010000 03000000";
    let sgx = "523a1d6f478c0b4e9b6a2d5e7c41a9f3 60000000 20000000";
    let log = "147b2e9c356d8f4ab1c05e83d7f24a69 b8000000 01010000";
    let lock = "c8307f5a14e2694d8b3ec60d92a1f475 80000000 38000000";
    let table = hex::decode([header, sgx, lock, log].concat().replace(' ', "")).unwrap();
    [table, sgx_manifest(), lock_manifest(), log_manifest()].concat()
}

#[test]
fn an_ordinary_user_gets_a_trusted_report_on_all_services() {
    assert_ne!(read("user"), b"0\n");
    assert_eq!(read("all.manifest"), services_manifest());
    let verdict = verify_report("all", "--nonce nonce --manifest all.manifest");
    assert_eq!(verdict["trusted"], true, "{verdict:#}");
    // The guest has the emulated revocation list among its certificates.
    assert_eq!(verdict["revocation_checked"], true);
    assert_eq!(verdict["vmpl"], 0);
    assert_eq!(verdict["measurement"], inspect(&IMAGE)["measurement"]);
    assert_eq!(
        verdict["services"],
        json!([
            { "guid": SGX, "name": "SGX", "manifest": hex::encode(sgx_manifest()) },
            { "guid": LOCK, "name": "kernel lock", "manifest": hex::encode(lock_manifest()) },
            { "guid": LOG, "name": "log", "manifest": hex::encode(log_manifest()) },
        ])
    );
    assert!(verdict["log"].is_null() && verdict["lock"].is_null());
}

#[test]
fn a_guid_selects_one_services_manifest() {
    assert_eq!(read("sgx.manifest"), sgx_manifest());
    let verdict = verify_report("sgx", "--nonce nonce --manifest sgx.manifest");
    assert_eq!(verdict["trusted"], true, "{verdict:#}");
}

#[test]
fn a_throttled_request_fails_once_and_a_wrong_one_always() {
    assert_eq!(["monitors-aik", "own-aik"].map(failures), [1, 1]);
    assert_eq!(["unknown", "short"].map(failures), [3, 3]);
}

#[test]
fn another_nonce_another_manifest_and_a_report_from_vmpl2_are_refused() {
    let mut changed = read("all.manifest");
    *changed.last_mut().unwrap() ^= 1;
    fs::write(RECORD.join("changed.manifest"), changed).unwrap();
    for options in [
        "--nonce own-aik --manifest all.manifest",
        "--nonce nonce --manifest changed.manifest",
        "--nonce nonce --manifest sgx.manifest",
    ] {
        let verdict = verify_report("all", options);
        assert_eq!(verdict["reason"], "report_data_mismatch", "{options}");
    }

    let linuxs = verify_report("vmpl2", "--vmpl 2");
    assert_eq!(linuxs["trusted"], true, "{linuxs:#}");
    assert_eq!(
        linuxs["report_data"],
        verify_report("all", "")["report_data"]
    );
    let verdict = verify_report("vmpl2", "--nonce nonce --manifest all.manifest");
    assert_eq!(verdict["reason"], "vmpl_mismatch");
}

#[test]
fn no_such_report_vouches_for_an_aik() {
    let genuine = read("quote");
    assert_eq!(verify(&genuine, "quote", "01")["trusted"], true);
    let (quote, certificates) = Quote::read_from_prefix(&genuine).unwrap();
    // The nonces are just the data that a report needs, to vouch for each of the two keys.
    assert_eq!(read("monitors-aik"), aik_report_data(&quote.aik));
    let (key, point) = own_key();
    let signature: Signature = key.sign(quote.signed_bytes());
    let resigned = Quote {
        aik: point,
        signature: signature.to_bytes().into(),
        ..quote.clone()
    };

    for (name, reason) in [
        ("all", "aik_not_bound"),
        ("sgx", "aik_not_bound"),
        ("monitors-aik", "aik_not_bound"),
        ("own-aik", "aik_not_bound"),
        ("own-aik-sgx", "aik_not_bound"),
        ("own-aik-vmpl2", "vmpl_mismatch"),
    ] {
        for mut forged in [quote.clone(), resigned.clone()] {
            forged.snp_report = read(&format!("{name}.report")).try_into().unwrap();
            let verdict = verify(&[forged.as_bytes(), certificates].concat(), "quote", "01");
            assert_eq!(verdict["reason"], reason, "{name}");
        }
    }
}

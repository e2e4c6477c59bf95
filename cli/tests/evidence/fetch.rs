//! `fetch`, against a key distribution service of our own on loopback. It answers as go-sev-guest's
//! `kds` package and `testing.FakeKDS` describe AMD's.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use snp_chip::certificate_pem;

use crate::command::Folder;
use crate::emulator::{self, AUTHORITY, CHIP_ID, Evidence, VCEK, days};
use crate::verify::{folder, outcome, words};

const CHAIN: &str = "/vcek/v1/Milan/cert_chain";
const CRL: &str = "/vcek/v1/Milan/crl";

fn vcek_path(product: &str) -> String {
    let chip = hex::encode(CHIP_ID);
    format!("/vcek/v1/{product}/{chip}?blSPL=4&teeSPL=1&snpSPL=24&ucodeSPL=219")
}

fn found(body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

fn status(line: &str) -> Vec<u8> {
    format!("HTTP/1.1 {line}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").into()
}

fn crl(revoked: &[&[u8]]) -> Vec<u8> {
    found(&AUTHORITY.issue_crl(revoked, days(-1..1)).unwrap())
}

#[derive(Default)]
struct State {
    /// The answers for each path, in turn. The last is repeated, and an empty one never ends.
    answers: HashMap<String, Vec<Vec<u8>>>,
    requests: Vec<(String, Instant)>,
}

struct Mirror {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self {
            url: format!("http://{}/amd/", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let chain = certificate_pem(AUTHORITY.ask()) + &certificate_pem(AUTHORITY.ark());
        mirror.set(&vcek_path("Milan"), [found(&VCEK)]);
        mirror.set(CHAIN, [found(chain.as_bytes())]);
        mirror.set(CRL, [crl(&[])]);
        let state = mirror.state.clone();
        thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0]
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .strip_prefix("/amd")
                    .unwrap();
                let mut state = state.lock().unwrap();
                state.requests.push((path.into(), Instant::now()));
                let answer = match state.answers.get_mut(path) {
                    Some(answers) if answers.len() > 1 => answers.remove(0),
                    Some(answers) => answers[0].clone(),
                    None => status("404 Not Found"),
                };
                let _ = client.write_all(&answer);
                stalled.extend(answer.is_empty().then_some(client));
            }
        });
        mirror
    }

    fn set(&self, path: &str, answers: impl Into<Vec<Vec<u8>>>) {
        (self.state.lock().unwrap().answers).insert(path.into(), answers.into());
    }

    fn take_requests(&self) -> (Vec<String>, Vec<Instant>) {
        self.state.lock().unwrap().requests.drain(..).unzip()
    }

    fn fetch(&self, folder: &Folder, line: &str) -> (i32, Value) {
        folder.json(&words(&format!("fetch {line} --mirror {}", self.url)))
    }

    #[track_caller]
    fn fails(&self, folder: &Folder, line: &str, expected: i32, cause: &str) {
        let (status, shown) = self.fetch(folder, line);
        let has_cause = shown["message"]
            .as_str()
            .is_some_and(|it| it.contains(cause));
        assert!(status == expected && has_cause, "{status}: {shown}");
    }
}

fn bare() -> Folder {
    folder(|evidence| evidence.certificates.clear())
}

const VERIFY: &str = "verify quote --policy policy.toml";

#[test]
fn what_is_fetched_serves_verify_and_the_guest() {
    let (mirror, folder) = (Mirror::new(), bare());
    assert_eq!(outcome(&folder, VERIFY), "certificate_missing");
    let (status, shown) = mirror.fetch(&folder, "quote --output guest/certs");
    assert_eq!(json!([status, shown["already_cached"]]), json!([0, false]));
    assert_eq!(mirror.take_requests().0, [&vcek_path("Milan"), CHAIN, CRL]);
    for line in [VERIFY, "verify-report report"] {
        let (status, verdict) = folder.json(&words(line));
        assert_eq!(
            json!([status, verdict["revocation_checked"]]),
            json!([0, true])
        );
    }
    let elsewhere = format!("{VERIFY} --cache other");
    assert_eq!(outcome(&folder, &elsewhere), "certificate_missing");

    for place in [shown["certificates"].as_str().unwrap(), "guest/certs"] {
        let guest = nestedsgx_client::Certificates::in_folder(folder.path(place));
        assert_eq!(
            guest.append_to(&folder.read("quote")).unwrap(),
            Evidence::new().quote()
        );
    }

    // Only the list is asked for again, unless the cache is damaged.
    assert_eq!(mirror.fetch(&folder, "report").1["already_cached"], true);
    assert_eq!(mirror.take_requests().0, [CRL]);
    folder.write(
        &format!("{}/vcek.der", shown["certificates"].as_str().unwrap()),
        "junk!",
    );
    assert_eq!(mirror.fetch(&folder, "quote --no-crl").0, 0);
    assert_eq!(mirror.take_requests().0, [&vcek_path("Milan"), CHAIN]);
    assert_eq!(outcome(&folder, VERIFY), "trusted");
}

#[test]
fn nothing_is_stored_that_fails_a_check() {
    let mut forged = VCEK.clone();
    *forged.last_mut().unwrap() ^= 1;
    let (other, expired) = (
        emulator::vcek(&[7; 64], emulator::TCB, -1..1),
        emulator::vcek(&CHIP_ID, emulator::TCB, -9..-8),
    );
    for (answer, expected, cause) in [
        (found(&forged), 1, "certificate_signature"),
        (found(&other), 1, "chip_id_mismatch"),
        (found(&expired), 1, "certificate_expired"),
        (
            found(b"<html>Please log in</html>"),
            2,
            "does not hold one leaf",
        ),
        (found(&VCEK)[..500].into(), 2, "cannot get"),
        (found(&vec![0x30; 1 << 20]), 2, "limit of 262144 bytes"),
        (
            found(certificate_pem(&[&VCEK[..], AUTHORITY.ark()].concat()).as_bytes()),
            2,
            "does not hold one leaf",
        ),
        (status("404 Not Found"), 2, "404"),
        (status("403 Forbidden"), 2, "403"),
        (
            status("429 Too Many Requests\r\nRetry-After: 86400"),
            2,
            "86400 s",
        ),
    ] {
        let (mirror, folder) = (Mirror::new(), bare());
        mirror.set(&vcek_path("Milan"), [answer]);
        mirror.fails(&folder, "quote --output guest", expected, cause);
        assert!(!folder.path("cache").exists() && !folder.path("guest").exists());
    }
}

#[test]
fn a_mirrors_own_root_is_not_trusted() {
    let (mirror, folder) = (Mirror::new(), bare());
    let (status, shown) = folder.json(&["fetch", "quote", "--mirror", &mirror.url]);
    assert_eq!(
        json!([status, shown["reason"]]),
        json!([1, "emulated_root"])
    );
    assert!(!folder.path("cache").exists());
}

#[test]
fn a_revocation_stays_and_a_bad_list_replaces_no_good_one() {
    let (mirror, folder) = (Mirror::new(), bare());
    let is_checked = || folder.json(&words(VERIFY)).1["revocation_checked"] == true;
    let mut forged = crl(&[AUTHORITY.ask()]);
    *forged.last_mut().unwrap() ^= 1;
    let stale = found(&AUTHORITY.issue_crl(&[], days(-9..-8)).unwrap());
    mirror.set(
        CRL,
        [
            status("404 Not Found"),
            crl(&[]),
            forged,
            stale,
            crl(&[AUTHORITY.ask()]),
            crl(&[]),
        ],
    );

    mirror.fails(&folder, "quote", 2, "the certificates are in the cache");
    assert!(outcome(&folder, VERIFY) == "trusted" && !is_checked());
    assert_eq!(mirror.fetch(&folder, "quote").0, 0);
    for cause in ["crl_invalid", "crl_not_current"] {
        mirror.fails(&folder, "quote", 1, cause);
        assert!(is_checked());
    }
    for line in ["quote", "quote", "quote --no-crl"] {
        mirror.fails(&folder, line, 1, "revoked");
        assert_eq!(outcome(&folder, VERIFY), "revoked");
    }
    // No form of the evidence gets past the cache, and each command reads each.
    for (name, line) in [
        ("quote", "verify --policy policy.toml"),
        ("report", "verify-report"),
    ] {
        let json =
            json!({ "outblob": hex::encode(folder.read(name)), "vcek": certificate_pem(&VCEK) });
        folder.write("evidence.json", json.to_string());
        assert_eq!(
            outcome(&folder, &format!("{line} evidence.json")),
            "revoked"
        );
        mirror.fails(&folder, "evidence.json", 1, "revoked");
    }
}

#[test]
fn a_list_brings_nothing_else_into_the_cache() {
    let (mirror, list) = (
        Mirror::new(),
        AUTHORITY.issue_crl(&[], days(-1..1)).unwrap(),
    );
    let with_stowaway = snp_chip::crl_pem(&[&list, AUTHORITY.ark()].concat());
    mirror.set(CRL, [found(with_stowaway.as_bytes())]);
    mirror.fails(&bare(), "quote", 2, "does not hold one revocation list");
}

#[test]
fn a_busy_service_is_not_asked_again_before_it_says() {
    let (mirror, folder) = (Mirror::new(), bare());
    let busy = status("429 Too Many Requests\r\nRetry-After: 3");
    mirror.set(
        &vcek_path("Milan"),
        [busy, status("503 Service Unavailable"), found(&VCEK)],
    );
    assert_eq!(mirror.fetch(&folder, "quote").0, 0);
    let (_, times) = mirror.take_requests();
    assert!(times[1] - times[0] >= Duration::from_secs(3));
    assert!(times[2] - times[1] >= Duration::from_secs(2));
}

#[test]
fn a_silent_service_is_given_up() {
    let mirror = Mirror::new();
    mirror.set(&vcek_path("Milan"), [Vec::new()]);
    mirror.fails(&bare(), "quote --timeout 0.5", 2, "raise --timeout");
}

#[test]
fn an_old_report_is_tried_as_each_product_and_a_hidden_chip_needs_its_own_leaf() {
    let mirror = Mirror::new();
    mirror.set(&vcek_path("Milan"), [status("400 Bad Request")]);
    mirror.fails(&folder(|e| e.report.version = 2), "report", 2, "Genoa");
    assert_eq!(mirror.take_requests().0, ["Milan", "Genoa"].map(vcek_path));

    let hidden = folder(|evidence| evidence.report.chip_id = [0; 64]);
    mirror.fails(&hidden, "report", 2, "only the host can supply");
    assert_eq!(mirror.fetch(&hidden, "quote").0, 0);
    assert_eq!(mirror.take_requests().0, [CHAIN, CRL]);
}

#[test]
fn a_mirror_is_a_plain_web_address() {
    for url in [
        "127.0.0.1:1",
        "file:///etc",
        "http://127.0.0.1:1/?a=",
        "http://a:b@127.0.0.1:1",
    ] {
        let output = bare().run(&["fetch", "quote", "--mirror", url]);
        assert!(
            output.status == 2 && output.stderr.contains("expected https://"),
            "{url}"
        );
    }
}

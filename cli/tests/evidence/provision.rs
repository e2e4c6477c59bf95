//! `provision` and attested certificates, with servers on loopback. OpenSSL plays each impostor.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use nestedsgx_enclave::provision::{self, ALPN};
use nestedsgx_enclave::tls::{Incoming, Server};
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslConnector, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::X509;
use serde_json::{Value, json};

use crate::command::Folder;
use crate::emulator::{self, Evidence};
use crate::verify::{folder, outcome, words};

const SECRET: &[u8] = b"\xEF\xBB\xBFevery byte counts\r\n";

fn enclave() -> Server {
    let quote = |report_data: &[u8; 64]| {
        let mut evidence = Evidence::new();
        evidence.body.report_data = *report_data;
        Ok(evidence.quote())
    };
    Server::with_quoter("localhost", quote).unwrap()
}

/// Serves one client in a thread, while `visit` gets the address.
fn serving<S: Send, V>(
    serve: impl FnOnce(TcpStream) -> S + Send,
    visit: impl FnOnce(&str) -> V,
) -> (S, V) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        let served = scope.spawn(|| serve(listener.accept().unwrap().0));
        let visited = visit(&listener.local_addr().unwrap().to_string());
        (served.join().unwrap(), visited)
    })
}

/// Returns the secret that has arrived, and answers with `answer`.
fn receive(socket: TcpStream, answer: Result<(), &str>) -> Option<Vec<u8>> {
    let (mut kept, Ok(Incoming::Secret(offer))) = (None, enclave().accept(socket)) else {
        return None;
    };
    let _ = offer.receive(|secret| {
        kept = Some(secret.to_vec());
        answer
    });
    kept
}

fn owner() -> Folder {
    let folder = folder(|_| {});
    folder.write("secret", SECRET);
    folder
}

fn provision(folder: &Folder, address: &str, more: &str) -> (i32, Value) {
    let line = format!("provision {address} --policy policy.toml --secret secret {more}");
    folder.json(&words(&line))
}

fn impostor(socket: TcpStream, speaks_the_protocol: bool) -> SslStream<TcpStream> {
    let key = EcKey::generate(&EcGroup::from_curve_name(Nid::SECP384R1).unwrap());
    let key = PKey::from_ec_key(key.unwrap()).unwrap();
    let mut certificate = X509::builder().unwrap();
    let genuine = X509::from_der(enclave().certificate()).unwrap();
    certificate
        .set_subject_name(genuine.subject_name())
        .unwrap();
    certificate.set_not_before(genuine.not_before()).unwrap();
    certificate.set_not_after(genuine.not_after()).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.sign(&key, MessageDigest::sha384()).unwrap();
    let mut acceptor = SslAcceptor::mozilla_modern_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate(&certificate.build()).unwrap();
    acceptor.set_private_key(&key).unwrap();
    if speaks_the_protocol {
        acceptor.set_alpn_select_callback(|_, _| Ok(ALPN));
    }
    acceptor.build().accept(socket).unwrap()
}

fn connect(address: &str, protocol: &[u8]) -> SslStream<TcpStream> {
    let mut connector = SslConnector::builder(SslMethod::tls()).unwrap();
    connector.set_verify(SslVerifyMode::NONE);
    (connector.set_alpn_protos(&[&[protocol.len() as u8], protocol].concat())).unwrap();
    let socket = TcpStream::connect(address).unwrap();
    connector.build().connect("localhost", socket).unwrap()
}

fn pass_message(from: &mut impl Read, to: &mut impl Write) {
    let mut length = [0; 2];
    from.read_exact(&mut length).unwrap();
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    from.read_exact(&mut message).unwrap();
    to.write_all(&[&length, &message[..]].concat()).unwrap();
}

fn rest_of(mut stream: impl Read) -> Vec<u8> {
    let mut rest = Vec::new();
    let _ = stream.read_to_end(&mut rest);
    rest
}

#[test]
fn the_expected_enclave_gets_the_files_exact_bytes() {
    let folder = owner();
    for (answer, status) in [(Ok(()), 0), (Err("it has another"), 2)] {
        let (kept, (found, shown)) =
            serving(|it| receive(it, answer), |it| provision(&folder, it, ""));
        assert_eq!(kept.unwrap(), SECRET);
        assert_eq!(
            json!([found, shown["trusted"], shown["provisioned"]]),
            json!([status, true, answer.is_ok()])
        );
        assert_eq!(
            shown["message"].to_string().contains("it has another"),
            answer.is_err()
        );
    }
}

#[test]
fn another_enclave_gets_nothing() {
    let folder = owner();
    folder.write("policy.toml", emulator::policy().replace("2222", "2223"));
    let (kept, (status, shown)) =
        serving(|it| receive(it, Ok(())), |it| provision(&folder, it, ""));
    assert_eq!(
        json!([kept, status, shown["reason"]]),
        json!([null, 1, "mrenclave_mismatch"])
    );
}

/// The relay passes the owner's own nonce to the genuine enclave, so the quote is fresh.
#[test]
fn a_relayed_quote_gets_nothing() {
    let relay = |socket| {
        let mut owner = impostor(socket, true);
        serving(
            |socket| receive(socket, Ok(())),
            |address| {
                let mut genuine = connect(address, ALPN);
                pass_message(&mut owner, &mut genuine);
                pass_message(&mut genuine, &mut owner);
            },
        );
        rest_of(owner)
    };
    let (heard, (status, shown)) = serving(relay, |it| provision(&owner(), it, ""));
    assert_eq!(
        json!([heard, status, shown["reason"]]),
        json!([[], 1, "report_data_mismatch"])
    );
}

#[test]
fn a_replayed_quote_gets_nothing_even_if_the_policy_waives_report_data() {
    let challenge = |address: &str| {
        let answer = provision::challenge(TcpStream::connect(address).unwrap());
        answer.unwrap().quote().to_vec()
    };
    let (_, old) = serving(|socket| receive(socket, Ok(())), challenge);
    let replay = |socket| {
        let mut owner = impostor(socket, true);
        pass_message(&mut owner, &mut std::io::sink());
        (owner.write_all(&[&(old.len() as u16).to_be_bytes(), &old[..]].concat())).unwrap();
        rest_of(owner)
    };
    let (folder, policy) = (owner(), emulator::policy());
    let (_, entries) = policy.split_once('\n').unwrap();
    folder.write("policy.toml", format!("any_report_data = true{entries}"));
    let (heard, (status, shown)) = serving(replay, |it| provision(&folder, it, ""));
    assert_eq!(
        json!([heard, status, shown["reason"]]),
        json!([[], 1, "report_data_mismatch"])
    );
}

#[test]
fn whatever_else_goes_wrong_is_named_and_exits_with_2() {
    let folder = owner();
    let fails = |address: &str, more, cause| {
        let (status, shown) = provision(&folder, address, more);
        assert!(
            status == 2 && shown["message"].to_string().contains(cause),
            "{shown}"
        );
    };
    let (heard, ()) = serving(
        |it| rest_of(impostor(it, false)),
        |it| fails(it, "", "takes no secret"),
    );
    assert_eq!(heard, b"");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    fails(&address, "--timeout 0.3", "raise --timeout");
    fails("127.0.0.1", "", "cannot reach");
    for secret in [Vec::new(), vec![1; 65536]] {
        folder.write("secret", secret);
        fails(&address, "", "1 to 65535 bytes");
    }
}

#[test]
fn openssl_connects_and_each_command_takes_the_certificate() {
    let (server, folder) = (enclave(), folder(|_| {}));
    let accept = |socket| matches!(server.accept(socket), Ok(Incoming::Client(_)));
    let shown = |address: &str| connect(address, b"h2").ssl().peer_certificate().unwrap();
    let (is_client, certificate) = serving(accept, shown);
    assert!(
        is_client
            && certificate
                .verify(&certificate.public_key().unwrap())
                .unwrap()
    );
    folder.write("server.pem", certificate.to_pem().unwrap());

    folder.write(
        "made.toml",
        folder.run(&["policy", "init", "server.pem"]).stdout,
    );
    assert_eq!(
        outcome(&folder, "verify server.pem --policy made.toml"),
        "trusted"
    );
    let digest = openssl::sha::sha256(
        &certificate
            .public_key()
            .unwrap()
            .public_key_to_der()
            .unwrap(),
    );
    assert_eq!(
        folder
            .json(&words("verify server.pem --policy made.toml"))
            .1["key_digest"],
        hex::encode(digest)
    );
    folder.write("two.pem", folder.read("server.pem").repeat(2));
    assert!(
        folder
            .run(&words("verify two.pem"))
            .stderr
            .contains("one certificate, not 2")
    );
    let fresh = "verify server.pem --policy made.toml --report-data 01";
    assert_eq!(outcome(&folder, fresh), "report_data_mismatch");
    assert_eq!(
        folder.json(&["inspect", "server.pem"]).1["kind"],
        "attested_certificate"
    );
    let (status, verdict) = folder.json(&words("verify ark.pem --policy made.toml"));
    assert_eq!(
        json!([status, verdict["reason"]]),
        json!([1, "quote_missing"])
    );
}

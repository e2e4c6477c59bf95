//! The service on a socket of its own, with messages that are put together byte by byte.
//! Whatever needs the monitor is in the system tests.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_nestedsgx-aesm");

const GET_LAUNCH_TOKEN: u64 = 3;
const INIT_QUOTE_EX: u64 = 15;
const GET_QUOTE_SIZE_EX: u64 = 16;
const GET_QUOTE_EX: u64 = 17;
const SELECT_KEY: u64 = 19;
const UNSUPPORTED: u64 = 20;
const COUNT_KEYS: u64 = 21;
const GET_KEYS: u64 = 22;

const PARAMETER_ERROR: u64 = 3;
const SERVICE_UNAVAILABLE: u64 = 30;
const UNSUPPORTED_KEY: u64 = 38;
const BAD_CERTIFICATES: u64 = 43;

fn varint(value: u64) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, value: &[u8]) -> Vec<u8> {
    let length = varint(value.len() as u64);
    [varint(field << 3 | 2), length, value.into()].concat()
}

fn message(kind: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    let body = bytes(kind, &fields.concat());
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

fn key_id(algorithm: u8) -> Vec<u8> {
    let mut id = vec![0; 256];
    (id[4], id[154]) = (32, algorithm);
    id
}

struct Service {
    child: Child,
    folder: TempDir,
}

impl Service {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let child = Command::new(PROGRAM)
            .env("NESTEDSGX_CERTS", folder.path())
            .stdin(OwnedFd::from(listener))
            .spawn()
            .unwrap();
        Self { child, folder }
    }

    fn send(&self, request: &[u8]) -> UnixStream {
        let mut stream = UnixStream::connect(self.folder.path().join("socket")).unwrap();
        // This only ends a hang.
        let patience = Some(Duration::from_secs(300));
        stream.set_read_timeout(patience).unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    #[track_caller]
    fn expect(&self, kind: u64, question: &[Vec<u8>], answer: &[Vec<u8>]) {
        let response = receive(self.send(&message(kind, question)));
        assert_eq!(response, message(kind, answer), "request {kind}");
    }

    #[track_caller]
    fn expect_service(&self) {
        self.expect(COUNT_KEYS, &[], &[number(1, 0), number(2, 1)]);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn receive(mut stream: UnixStream) -> Vec<u8> {
    let mut response = Vec::new();
    if let Err(error) = stream.read_to_end(&mut response) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    response
}

#[test]
fn one_ecdsa_key_is_on_offer() {
    let service = Service::start();
    let offer = [number(1, 0), bytes(2, &key_id(2))];
    service.expect_service();
    service.expect(GET_KEYS, &[number(1, 256)], &offer);
    service.expect(SELECT_KEY, &[], &offer);
    let list = [vec![0, 0, 0, 0, 2, 0, 0, 0], key_id(0), key_id(2)].concat();
    service.expect(SELECT_KEY, &[bytes(1, &list)], &offer);
    let refusal = [number(1, UNSUPPORTED_KEY)];
    service.expect(SELECT_KEY, &[bytes(1, &list[..8 + 256])], &refusal);
    service.expect(INIT_QUOTE_EX, &[bytes(1, &key_id(0))], &refusal);
}

#[test]
fn the_size_follows_the_certificates() {
    let service = Service::start();
    service.expect(GET_QUOTE_SIZE_EX, &[], &[number(1, 0), number(2, 1812)]);
    fs::write(service.folder.path().join("vcek.der"), "damaged").unwrap();
    service.expect(GET_QUOTE_SIZE_EX, &[], &[number(1, BAD_CERTIFICATES)]);
}

#[test]
fn launch_tokens_and_epid_are_refused_where_clients_look() {
    let service = Service::start();
    let refusal = [number(1, SERVICE_UNAVAILABLE)];
    for kind in [1, 2, GET_LAUNCH_TOKEN, 4, 10, 11, 12, 13, 14, 18] {
        service.expect(kind, &[bytes(1, &[7; 32]), number(9, 1000)], &refusal);
    }
    for unknown in [message(99, &[]), vec![0; 4]] {
        let response = receive(service.send(&unknown));
        assert_eq!(response, message(UNSUPPORTED, &refusal));
    }
}

#[test]
fn fields_of_the_wrong_size_are_refused() {
    let service = Service::start();
    let report = bytes(1, &[0; 432]);
    for (kind, question) in [
        (GET_KEYS, vec![number(1, 255)]),
        (SELECT_KEY, vec![bytes(1, &[0; 7])]),
        (INIT_QUOTE_EX, vec![number(3, 1), number(4, 31)]),
        (GET_QUOTE_SIZE_EX, vec![bytes(1, &[0; 157])]),
        (GET_QUOTE_EX, vec![bytes(1, &[0; 431])]),
        (GET_QUOTE_EX, vec![report, bytes(3, &[0; 100])]),
    ] {
        service.expect(kind, &question, &[number(1, PARAMETER_ERROR)]);
    }
}

#[test]
fn a_broken_or_huge_request_only_ends_its_connection() {
    let service = Service::start();
    for request in [&[0xff; 4][..], &[1, 0, 1, 0], &[2, 0, 0, 0, 0xff, 0xff]] {
        assert_eq!(receive(service.send(request)), []);
    }
    let cut_short = service.send(&[9, 0, 0, 0, 1]);
    cut_short.shutdown(Shutdown::Write).unwrap();
    assert_eq!(receive(cut_short), []);
    drop(service.send(&message(COUNT_KEYS, &[])));
    service.expect_service();
}

#[test]
fn stalled_clients_keep_nobody_out() {
    use nestedsgx_seats::SEATS;

    let service = Service::start();
    let request = message(COUNT_KEYS, &[]);
    let (start, rest) = request.split_at(5);
    let _deaf: Vec<_> = (0..SEATS + 20).map(|_| service.send(&request)).collect();
    let mut stalled: Vec<_> = (0..SEATS + 20).map(|_| service.send(start)).collect();
    service.expect_service();

    let mut newest = stalled.pop().unwrap();
    newest.write_all(rest).unwrap();
    assert_eq!(receive(newest), receive(service.send(&request)));
    assert_eq!(receive(stalled.remove(0)), []);
}

#[test]
fn a_wrong_start_is_explained() {
    for (arguments, words) in [
        (&[][..], "usage"),
        (&["--help"], "usage"),
        (&["/no/folder/socket"], "cannot listen at"),
    ] {
        let mut command = Command::new(PROGRAM);
        let output = command.args(arguments).stdin(Stdio::null()).output();
        let output = output.unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.contains(words),
            "{errors}"
        );
    }
}

//! Attested TLS and provisioning on loopback, with quotes as an emulated chip's monitor makes them.

#[path = "../../verifier/tests/support/emulator.rs"]
mod emulator;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;

use emulator::{AUTHORITY, Evidence, MRENCLAVE, day};
use nestedsgx_enclave::provision::{self, Recipient};
use nestedsgx_enclave::tls::{self, Connection, Incoming, Server};
use nestedsgx_enclave::verifier::{Reason, Requirements, Verdict, Verifier};
use nestedsgx_enclave::{Error, Result};

fn quote(report_data: &[u8; 64]) -> Result<Vec<u8>> {
    let mut evidence = Evidence::new();
    evidence.body.report_data = *report_data;
    Ok(evidence.quote())
}

fn genuine() -> Server {
    Server::with_quoter("localhost", quote).unwrap()
}

/// A server outside any enclave, which shows what `quote` gives it once it has a certificate.
fn impostor(quote: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Server {
    Server::with_quoter("localhost", move |_| Ok(quote())).unwrap()
}

fn verifier() -> Verifier {
    let mut verifier = Verifier::new();
    verifier.trust_root(AUTHORITY.ark()).unwrap();
    verifier
}

fn required() -> Requirements {
    let mut required = Requirements::from_toml(emulator::policy().as_bytes()).unwrap();
    required.policy.report_data = None;
    required
}

/// Runs both ends of one connection, and returns what each gives.
fn meet<S: Send, C>(
    server: &Server,
    serve: impl FnOnce(Incoming<TcpStream>) -> S + Send,
    visit: impl FnOnce(TcpStream) -> C,
) -> (S, C) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    thread::scope(|scope| {
        let served = scope.spawn(|| serve(server.accept(listener.accept().unwrap().0).unwrap()));
        let visited = visit(socket);
        (served.join().unwrap(), visited)
    })
}

fn client(incoming: Incoming<TcpStream>) -> Connection<TcpStream> {
    match incoming {
        Incoming::Client(connection) => connection,
        Incoming::Secret(_) => panic!("a client was taken for the owner"),
    }
}

/// The secret, if one arrives.
fn take_secret(incoming: Incoming<TcpStream>) -> Option<Vec<u8>> {
    let Incoming::Secret(offer) = incoming else {
        panic!("the owner was taken for a client");
    };
    let mut kept = None;
    let _ = offer.receive(|secret| {
        kept = Some(secret.to_vec());
        Ok::<_, String>(())
    });
    kept
}

fn challenge(socket: TcpStream) -> (Verdict, Option<Recipient<TcpStream>>) {
    provision::challenge(socket)
        .unwrap()
        .verify(&verifier(), &required(), day(0))
}

/// Sends the secret if it may, and returns the reason if it may not.
fn provision(socket: TcpStream) -> Option<Reason> {
    let (verdict, recipient) = challenge(socket);
    recipient
        .into_iter()
        .for_each(|it| it.send(b"secret").unwrap());
    verdict.into_result().err().map(|refusal| refusal.reason)
}

fn reason<T>(result: Result<T>) -> Option<Reason> {
    match result {
        Ok(_) => None,
        Err(Error::Refused(refusal)) => Some(refusal.reason),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_client_checks_the_certificate_and_then_talks() {
    let echo = |incoming| {
        let mut connection = client(incoming);
        let message = connection.receive().unwrap();
        connection.write_all(&message).unwrap();
        connection.close().unwrap();
    };
    let ((), (claims, echoed)) = meet(&genuine(), echo, |socket| {
        let (mut connection, claims) =
            tls::connect(socket, &verifier(), &required(), day(0)).unwrap();
        assert!(connection.send(&[7; tls::MAX_MESSAGE + 1]).is_err());
        connection.send(&[7; tls::MAX_MESSAGE]).unwrap();
        let mut echoed = Vec::new();
        connection.read_to_end(&mut echoed).unwrap();
        (claims, echoed)
    });
    assert_eq!(claims.enclave.unwrap().mrenclave, MRENCLAVE);
    assert_eq!(echoed, [7; tls::MAX_MESSAGE]);
}

#[test]
fn a_quote_from_another_certificate_is_refused() {
    let stolen = nestedsgx_enclave::verifier::AttestedKey::read(genuine().certificate()).unwrap();
    let server = impostor(move || stolen.quote.clone());
    // No waiver in the policy applies to the key.
    let mut required = required();
    required.policy.any_report_data = true;
    let connect = |socket| reason(tls::connect(socket, &verifier(), &required, day(0)));
    assert_eq!(meet(&server, drop, connect).1, Some(Reason::KeyNotBound));
}

#[test]
fn a_session_bound_quote_fits_one_end_of_one_connection() {
    let (server, verify) = (genuine(), |it: &mut Connection<_>| {
        reason(it.verify(&verifier(), &required(), day(0)))
    });
    let connect = |socket| tls::connect_unverified(socket).unwrap();
    let prove = |incoming| client(incoming).prove().unwrap();
    assert_eq!(meet(&server, prove, |it| verify(&mut connect(it))).1, None);

    let (_, earlier) = meet(&server, prove, |it| connect(it).receive().unwrap());
    let replay = |incoming| client(incoming).send(&earlier).unwrap();
    let (_, replayed) = meet(&server, replay, |it| verify(&mut connect(it)));
    assert_eq!(replayed, Some(Reason::ReportDataMismatch));

    let prove_and_verify = |incoming| {
        let mut connection = client(incoming);
        connection.prove().unwrap();
        verify(&mut connection)
    };
    let (reflected, ()) = meet(&server, prove_and_verify, |socket| {
        let mut connection = connect(socket);
        let quote = connection.receive().unwrap();
        connection.send(&quote).unwrap();
    });
    assert_eq!(reflected, Some(Reason::ReportDataMismatch));
}

#[test]
fn the_secret_goes_to_an_enclave_that_meets_the_policy() {
    let outcome = meet(&genuine(), take_secret, provision);
    assert_eq!(outcome, (Some(b"secret".into()), None));

    let other = Server::with_quoter("localhost", |report_data| {
        let mut evidence = Evidence::new();
        (evidence.body.report_data, evidence.body.mrenclave) = (*report_data, [9; 32]);
        Ok(evidence.quote())
    });
    let outcome = meet(&other.unwrap(), take_secret, provision);
    assert_eq!(outcome, (None, Some(Reason::MrenclaveMismatch)));
}

/// The server has the very key that the old quote vouches for, so only the nonce can tell.
#[test]
fn a_replayed_quote_gets_nothing() {
    let quotes = Mutex::new(Vec::new());
    let server = Server::with_quoter("localhost", move |report_data| {
        let mut quotes = quotes.lock().unwrap();
        if quotes.len() < 2 {
            quotes.push(quote(report_data)?);
        }
        Ok(quotes.last().unwrap().clone())
    });
    let server = server.unwrap();
    assert_eq!(meet(&server, take_secret, provision).1, None);
    let outcome = meet(&server, take_secret, provision);
    assert_eq!(outcome, (None, Some(Reason::ReportDataMismatch)));
}

#[test]
fn the_owner_learns_why_a_secret_was_declined() {
    let decline = |incoming| match incoming {
        Incoming::Secret(offer) => offer.receive(|_| Err("it has\x1b another")),
        Incoming::Client(_) => Ok(()),
    };
    let send = |socket| challenge(socket).1.unwrap().send(b"secret");
    let (declined, sent) = meet(&genuine(), decline, send);
    assert!(matches!(declined, Err(Error::Declined(_))));
    assert!(matches!(sent, Err(Error::Declined(reason)) if reason == "it has  another"));
}

#[test]
fn outside_an_enclave_nothing_pretends_to_be_one() {
    use nestedsgx_enclave::seal::{Identity, seal};
    assert!(matches!(Server::new("localhost"), Err(Error::NotInEnclave)));
    assert!(matches!(
        seal(Identity::Signer, "", b""),
        Err(Error::NotInEnclave)
    ));
}

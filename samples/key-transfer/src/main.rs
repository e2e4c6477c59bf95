//! Keeps a key, and hands it to a copy of itself on another chip. Sealed data dies with its chip,
//! so encrypt what must last under a key like this one. `docs/guides/sealing.md` shows how to
//! run it.

use std::env;
use std::hint::black_box;
use std::net::{TcpListener, TcpStream};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use nestedsgx_enclave::Zeroizing;
use nestedsgx_enclave::seal::{self, Identity};
use nestedsgx_enclave::tls::{self, Connection, Incoming, Server};
use nestedsgx_enclave::verifier::{EnclaveRule, Hex, Requirements, Verifier};
use sgx_isa::Report;
use sha2::{Digest, Sha256};

const USAGE: &str = "usage: new | fingerprint BLOB | send BLOB listen|connect ADDRESS \
                     | receive listen|connect ADDRESS";

/// The platforms that may have the key: a policy, a zero byte, and any test roots in PEM.
///
/// Arguments and input are the guest's to choose, so this must be part of the measured enclave.
/// The script `configure` fills it in, and signs the result.
#[unsafe(link_section = ".trust")]
static TRUST: [u8; 16384] = [0; _];

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["new"] => {
            let mut key = Zeroizing::new([0; 32]);
            getrandom::fill(&mut *key).map_err(anyhow::Error::msg)?;
            store(&*key)?;
        }
        ["fingerprint", blob] => println!("{}", hex::encode(Sha256::digest(&*load(blob)?))),
        ["send", blob, how, address] => {
            let key = load(blob)?;
            // A key that Linux could not trace here must not go where it can.
            let mut peer = attest(how, address, as_client, is_resident())?;
            peer.send(&key)?;
            peer.receive().context("the peer did not take the key")?;
        }
        ["receive", how, address] => {
            let mut peer = attest(how, address, as_server, false)?;
            store(&peer.receive().context("the peer sent no key")?)?;
            peer.send(b"sealed")?;
        }
        _ => bail!(USAGE),
    }
    Ok(())
}

type Channel = Connection<TcpStream>;

fn as_client(socket: TcpStream) -> Result<Channel> {
    Ok(tls::connect_unverified(socket)?)
}

fn as_server(socket: TcpStream) -> Result<Channel> {
    match Server::new("localhost")?.accept(socket)? {
        Incoming::Client(channel) => Ok(channel),
        Incoming::Secret(_) => bail!("only a copy of this enclave may send the key"),
    }
}

/// A channel whose other end is this same enclave, on a platform that [`TRUST`] accepts.
fn attest(
    how: &str,
    address: &str,
    end: fn(TcpStream) -> Result<Channel>,
    require_resident: bool,
) -> Result<Channel> {
    let (verifier, mut required) = trust()?;
    required.require_resident |= require_resident;
    required.policy.enclaves = vec![EnclaveRule {
        mrenclave: Some(Hex(Report::for_self().mrenclave)),
        ..EnclaveRule::default()
    }];
    let mut channel = end(match how {
        "connect" => TcpStream::connect(address)?,
        "listen" => {
            let listener = TcpListener::bind(address)?;
            eprintln!("listening on {address}");
            listener.accept()?.0
        }
        _ => bail!(USAGE),
    })?;
    channel.prove()?;
    channel.verify(&verifier, &required, SystemTime::now())?;
    Ok(channel)
}

/// Whether this launch is resident, which bit 0 of byte 12 of CPUSVN shows.
fn is_resident() -> bool {
    Report::for_self().cpusvn[12] & 1 != 0
}

fn trust() -> Result<(Verifier, Requirements)> {
    // Without `black_box`, the compiler would use the zeros that it knows.
    let mut parts = black_box(&TRUST).split(|&byte| byte == 0);
    let policy = parts.next().unwrap_or_default();
    ensure!(
        !policy.is_empty(),
        "this enclave trusts nobody: run `configure`"
    );
    let mut verifier = Verifier::new();
    if let Some(roots) = parts.find(|part| !part.is_empty()) {
        verifier.trust_root(roots)?;
    }
    Ok((verifier, Requirements::from_toml(policy)?))
}

/// Sealed to MRENCLAVE, the key is out of reach of a copy that trusts other platforms.
fn store(key: &[u8]) -> Result<()> {
    println!(
        "{}",
        hex::encode(seal::seal(Identity::Enclave, "key", key)?)
    );
    Ok(())
}

fn load(blob: &str) -> Result<Zeroizing<Vec<u8>>> {
    let blob = hex::decode(blob).context("the blob is not hex")?;
    Ok(seal::open(Identity::Enclave, "key", &blob)?)
}

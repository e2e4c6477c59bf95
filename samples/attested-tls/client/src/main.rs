//! Sends a secret to an enclave, but only once it has seen that it is the right one. It runs on
//! any machine.

use std::io::{self, Read};
use std::net::TcpStream;
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use nestedsgx_enclave::tls::{self, MAX_MESSAGE};
use nestedsgx_enclave::verifier::{Requirements, Verifier};

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [address, policy, test_roots @ ..] = &arguments[..] else {
        bail!("usage: attested-tls-client HOST:PORT POLICY [TEST_ROOT...] <SECRET");
    };
    let read = |path| fs::read(path).with_context(|| format!("cannot read {path}"));
    let policy = Requirements::from_toml(&read(policy)?)?;
    let mut verifier = Verifier::new();
    for root in test_roots {
        verifier.trust_root(&read(root)?)?;
    }
    let mut secret = Vec::new();
    let limit = MAX_MESSAGE as u64 + 1;
    io::stdin().take(limit).read_to_end(&mut secret)?;

    let server = TcpStream::connect(address).with_context(|| format!("cannot reach {address}"))?;
    let mut channel = tls::connect_unverified(server)?;
    let claims = channel.verify(&verifier, &policy, SystemTime::now())?;
    let enclave = claims.enclave.expect("a quote names an enclave");
    println!("verified enclave {}", hex::encode(enclave.mrenclave));

    channel.send(&secret)?;
    println!(
        "sent the secret; {}",
        String::from_utf8_lossy(&channel.receive()?)
    );
    Ok(())
}

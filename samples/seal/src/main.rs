//! Seals a text and prints the blob in hex, or opens a blob again. `docs/guides/sealing.md`
//! shows how to run it.
//!
//! A real enclave would make its secret or receive it over TLS, and would never print it.

use std::env;

use anyhow::{Context, Result, bail};
use nestedsgx_enclave::seal::{self, Identity};

const USAGE: &str = "usage: seal mrenclave|mrsigner TEXT | open mrenclave|mrsigner BLOB";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [action, identity, input] = &arguments[..] else {
        bail!(USAGE);
    };
    let identity = match identity.as_str() {
        "mrenclave" => Identity::Enclave,
        "mrsigner" => Identity::Signer,
        _ => bail!(USAGE),
    };
    match action.as_str() {
        "seal" => println!(
            "{}",
            hex::encode(seal::seal(identity, "", input.as_bytes())?)
        ),
        "open" => {
            let blob = hex::decode(input).context("the blob is not hex")?;
            println!(
                "{}",
                String::from_utf8_lossy(&seal::open(identity, "", &blob)?)
            );
        }
        _ => bail!(USAGE),
    }
    Ok(())
}

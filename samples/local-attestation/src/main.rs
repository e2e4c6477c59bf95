//! One enclave proves who it is to another in the same VM, with no quote and no verifier.
//!
//! ```text
//! B check $(A report MESSAGE $(B target-info))
//! ```

use std::env;

use aes::Aes128;
use anyhow::{Context, Result, bail, ensure};
use cmac::{Cmac, KeyInit, Mac};
use sgx_isa::{Report, Targetinfo};

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["target-info"] => print(Targetinfo::from(Report::for_self()).as_ref()),
        ["report", message, target] => report(message, &hex::decode(target)?)?,
        ["check", report] => check(&hex::decode(report)?)?,
        _ => bail!("usage: target-info | report MESSAGE TARGETINFO | check REPORT"),
    }
    Ok(())
}

/// EREPORT makes a MAC under a key that only the target can get.
fn report(message: &str, target: &[u8]) -> Result<()> {
    ensure!(message.len() <= 64, "the message has more than 64 bytes");
    let mut data = [0; 64];
    data[..message.len()].copy_from_slice(message.as_bytes());
    let target = Targetinfo::try_copy_from(target).context("that is no TARGETINFO")?;
    print(Report::for_target(&target, &data).as_ref());
    Ok(())
}

/// EGETKEY gives that key. A real enclave would go on to compare MRENCLAVE and the attributes.
fn check(report: &[u8]) -> Result<()> {
    let report = Report::try_copy_from(report).context("that is no REPORT")?;
    let is_genuine = report.verify(|key, body, mac| {
        let cmac = Cmac::<Aes128>::new(key.into()).chain_update(body);
        cmac.verify_slice(mac).is_ok()
    });
    ensure!(is_genuine, "the report is forged, or for another enclave");

    let sender = hex::encode(report.mrenclave);
    let message = String::from_utf8_lossy(&report.reportdata);
    println!("{sender} says {:?}", message.trim_end_matches('\0'));
    Ok(())
}

fn print(bytes: &[u8]) {
    println!("{}", hex::encode(bytes));
}

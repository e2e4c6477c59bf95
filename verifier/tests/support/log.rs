//! A protected log as a monitor makes it, for tests to change.

use nestedsgx_verifier::Requirements;
use nestedsgx_verifier::log::{self, Evidence, Head, Mark};
use sha2::{Digest, Sha256, Sha512};
use zerocopy::{FromZeros, IntoBytes};

use super::emulator::{self, AUTHORITY, MEASUREMENT, VCEK, key};

pub const LOG_NONCE: [u8; 64] = [0x66; 64];
/// The seed of the collector's key.
pub const COLLECTOR: u8 = 9;

pub struct Log {
    pub head: Head,
    /// Each with its header.
    pub records: Vec<Vec<u8>>,
}

impl Log {
    pub fn new() -> Self {
        let start = Mark {
            chain: [0x1D; 32],
            ..Mark::new_zeroed()
        };
        let head = Head {
            tag: *b"NestedSGX log v1",
            id: start.chain,
            capacity: (2 << 20).into(),
            refused: 0.into(),
            released: start,
            end: start,
            key: log::key(key(COLLECTOR).verifying_key()),
        };
        let mut log = Self {
            head,
            records: Vec::new(),
        };
        for body in ["first", "", "third", "final"] {
            let end = &mut log.head.end;
            let record = [
                end.records.as_bytes(),
                &[0; 8],
                &[1, 0, body.len() as u8, 0],
                body.as_bytes(),
            ]
            .concat();
            end.chain = Sha256::digest([&end.chain, &record[..]].concat()).into();
            end.records += 1;
            end.bytes += record.len() as u64;
            log.records.push(record);
        }
        log
    }
}

/// The evidence of a monitor whose report `change` has had its way with.
pub fn attested(manifest: &[u8], change: fn(&mut emulator::Evidence)) -> Evidence {
    let mut evidence = emulator::Evidence::new();
    evidence.report.report_data = Sha512::digest([&LOG_NONCE, manifest].concat()).into();
    change(&mut evidence);
    Evidence {
        report: evidence.signed_report().into(),
        manifest: manifest.into(),
        cert_chain: [&VCEK[..], AUTHORITY.ask()].concat(),
    }
}

pub fn log_requirements() -> Requirements {
    let policy = format!(
        "[[monitor]]\nmeasurement = \"{}\"\n",
        hex::encode(MEASUREMENT)
    );
    Requirements::from_toml(policy.as_bytes()).unwrap()
}

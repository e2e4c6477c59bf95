//! Fortanix's SGXS format: the bytes that the processor hashes while an enclave is built.
//!
//! A file is a series of 64-byte records, each of which starts with the name of a leaf. The 256
//! bytes that an EEXTEND measures follow its record.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use crate::search;

const ECREATE: &[u8; 8] = b"ECREATE\0";
const RECORD: usize = 64;
const CHUNK: usize = 256;

pub fn is_sgxs(bytes: &[u8]) -> bool {
    bytes.starts_with(ECREATE)
}

/// Whether `path` is a regular file that starts like an enclave.
pub fn is_at(path: &Path) -> bool {
    search::starts_with(path, ECREATE)
}

/// The MRENCLAVE of the enclave in a file of any size.
pub fn measure(path: &Path) -> Result<[u8; 32]> {
    let measure = || measure_stream(BufReader::new(File::open(path)?));
    measure().with_context(|| format!("cannot measure {path:?}"))
}

/// The MRENCLAVE of the enclave that `stream` holds.
pub fn measure_stream(mut stream: impl BufRead) -> Result<[u8; 32]> {
    let (mut digest, mut bytes, mut offset) = (Sha256::new(), [0; RECORD + CHUNK], 0);
    while !stream.fill_buf()?.is_empty() {
        let cut_short = || format!("it ends within the record at byte {offset}");
        (stream.read_exact(&mut bytes[..RECORD])).with_context(cut_short)?;
        let (length, is_measured) = match (offset, bytes.first_chunk()) {
            (0, Some(ECREATE)) | (1.., Some(b"EADD\0\0\0\0")) => (RECORD, true),
            (1.., Some(b"EEXTEND\0")) => (RECORD + CHUNK, true),
            (1.., Some(b"UNMEASRD")) => (RECORD + CHUNK, false),
            _ => bail!("the record at byte {offset} is none that SGXS has there"),
        };
        (stream.read_exact(&mut bytes[RECORD..length])).with_context(cut_short)?;
        digest.update(if is_measured { &bytes[..length] } else { &[] });
        offset += length;
    }
    Ok(digest.finalize().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(name: &str, length: usize) -> Vec<u8> {
        let mut bytes = name.as_bytes().to_vec();
        bytes.resize(8, 0);
        bytes.resize(length, 1);
        bytes
    }

    #[test]
    fn all_but_unmeasured_chunks_count() {
        let measured = [
            record("ECREATE", 64),
            record("EADD", 64),
            record("EEXTEND", 320),
        ]
        .concat();
        let all = [&measured[..], &record("UNMEASRD", 320)].concat();
        assert_eq!(measure_stream(&all[..]).unwrap(), *Sha256::digest(measured));
    }

    #[test]
    fn a_damaged_record_is_named() {
        for rest in [
            record("EADD", 63),
            record("EEXTEND", 319),
            record("ECREATE", 64),
            record("x", 64),
        ] {
            let bytes = [record("ECREATE", 64), rest].concat();
            let error = measure_stream(&bytes[..]).unwrap_err().to_string();
            assert!(error.contains("the record at byte 64"), "{error}");
        }
    }
}

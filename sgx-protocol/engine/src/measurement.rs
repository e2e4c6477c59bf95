//! MRENCLAVE, while it is being built.

use sgx_isa::{MEAS_EADD, MEAS_ECREATE, MEAS_EEXTEND};
use sha2::{Digest, Sha256};

/// How much one EEXTEND measures.
pub const CHUNK_SIZE: usize = 256;

pub struct Measurement(Sha256);

impl Measurement {
    pub fn ecreate(ssa_frame_pages: u32, size: u64) -> Self {
        let mut measurement = Self(Sha256::new());
        measurement.record(
            MEAS_ECREATE,
            &[&ssa_frame_pages.to_le_bytes(), &size.to_le_bytes()],
        );
        measurement
    }

    /// The rest of the SECINFO is zero.
    pub fn eadd(&mut self, offset: u64, secinfo_flags: u64) {
        self.record(
            MEAS_EADD,
            &[&offset.to_le_bytes(), &secinfo_flags.to_le_bytes()],
        );
    }

    pub fn eextend(&mut self, offset: u64, chunk: &[u8; CHUNK_SIZE]) {
        self.record(MEAS_EEXTEND, &[&offset.to_le_bytes()]);
        self.0.update(chunk);
    }

    /// The value so far. Measuring can go on, as it can after a failed EINIT.
    pub fn value(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }

    /// Hashes a block of 64 bytes: the leaf's name, the fields, then zeros.
    fn record(&mut self, leaf: u64, fields: &[&[u8]]) {
        let mut block = [0; 64];
        block[..8].copy_from_slice(&leaf.to_le_bytes());
        let mut end = 8;
        for field in fields {
            block[end..][..field.len()].copy_from_slice(field);
            end += field.len();
        }
        self.0.update(block);
    }
}

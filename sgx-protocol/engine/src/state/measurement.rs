//! MRENCLAVE, while it is being built: SHA-256 over whole blocks (SDM 39.4.1.1).

use sgx_isa::{MEAS_EADD, MEAS_ECREATE, MEAS_EEXTEND};
use svsm_api::crypto::sha256;
use svsm_api::services::Crypto;
use zerocopy::transmute;

/// How much one EEXTEND measures.
pub const CHUNK_SIZE: usize = 256;

type Block = [u8; 64];

/// From FIPS 180-4, section 5.3.3.
const INITIAL_STATE: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

pub struct Measurement {
    state: [u32; 8],
    blocks: u64,
}

/// A leaf's name and two fields, then zeros.
fn record(leaf: u64, first: u64, second: u64) -> Block {
    transmute!([leaf, first, second, 0, 0, 0, 0, 0].map(u64::to_le))
}

impl Measurement {
    pub fn ecreate(ssa_frame_pages: u32, size: u64) -> Self {
        // The size follows the 32 bits of the frame's, with no padding.
        let block = record(
            MEAS_ECREATE,
            u64::from(ssa_frame_pages) | size << 32,
            size >> 32,
        );
        let mut state = INITIAL_STATE;
        sha256(&mut state, &[block]);
        Self { state, blocks: 1 }
    }

    /// The rest of the SECINFO is zero.
    pub fn eadd<M: Crypto>(&mut self, machine: &M, cpu: &mut M::Cpu, offset: u64, flags: u64) {
        self.absorb(machine, cpu, &[record(MEAS_EADD, offset, flags)]);
    }

    pub fn eextend<M: Crypto>(
        &mut self,
        machine: &M,
        cpu: &mut M::Cpu,
        offset: u64,
        chunk: &[u8; CHUNK_SIZE],
    ) {
        self.absorb(machine, cpu, &[record(MEAS_EEXTEND, offset, 0)]);
        self.absorb(machine, cpu, chunk.as_chunks().0);
    }

    /// The value so far. Measuring can go on, as it can after a failed EINIT.
    pub fn value(&self) -> [u8; 32] {
        let bits = self.blocks * 8 * size_of::<Block>() as u64;
        let padding = transmute!([1 << 63, 0, 0, 0, 0, 0, 0, bits].map(u64::to_be));
        let mut state = self.state;
        sha256(&mut state, &[padding]);
        transmute!(state.map(u32::to_be))
    }

    fn absorb<M: Crypto>(&mut self, machine: &M, cpu: &mut M::Cpu, blocks: &[Block]) {
        machine.sha256(cpu, &mut self.state, blocks);
        self.blocks += blocks.len() as u64;
    }
}

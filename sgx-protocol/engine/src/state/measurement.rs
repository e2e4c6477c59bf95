//! The running SHA-256 that becomes an enclave's MRENCLAVE (SDM 39.4.1.1). ECREATE, EADD and
//! EEXTEND each add whole 64-byte blocks, so no partial block needs buffering.

use sgx_isa::{MEAS_EADD, MEAS_ECREATE, MEAS_EEXTEND};
use svsm_api::crypto::{SHA256_START, sha256};
use svsm_api::services::Crypto;
use zerocopy::transmute;

/// How many bytes one EEXTEND measures.
pub const CHUNK_SIZE: usize = 256;

type Block = [u8; 64];

pub struct Measurement {
    state: [u32; 8],
    blocks: u64,
}

/// The block that records one leaf: its name in eight bytes, two 64-bit fields, and then zeros.
fn record(leaf: u64, first: u64, second: u64) -> Block {
    transmute!([leaf, first, second, 0, 0, 0, 0, 0].map(u64::to_le))
}

impl Measurement {
    pub fn ecreate(ssa_frame_pages: u32, size: u64) -> Self {
        // The 64-bit SIZE follows the 32-bit SSAFRAMESIZE with no padding, so it straddles the two
        // fields.
        let block = record(
            MEAS_ECREATE,
            u64::from(ssa_frame_pages) | size << 32,
            size >> 32,
        );
        let mut state = SHA256_START;
        sha256(&mut state, &[block]);
        Self { state, blocks: 1 }
    }

    /// Records an EADD. `flags` is SECINFO.FLAGS; the other measured bytes of the SECINFO are zero.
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

    /// The digest of the blocks so far. This leaves the state unchanged, because an enclave can
    /// still be extended after a failed EINIT.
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

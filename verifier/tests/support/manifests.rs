//! Manifests and reports, as the SVSM attestation protocol gives them.

use sha2::{Digest, Sha512};

use crate::emulator::Evidence;

pub const SERVICE_NONCE: [u8; 64] = [0x85; 64];
/// Protocol version 2, and an EPC of 128 MiB.
pub const SGX_MANIFEST: &[u8] = b"NestedSGX SGX v1\x02\0\0\0\0\0\0\0\0\0\0\x08\0\0\0\0";

/// It lists SGX, and an unknown service with an empty manifest.
pub fn services_manifest() -> Vec<u8> {
    let table = [
        "bb9e8463923d7046a1ff58f9c94b87bb 68000000 02000000",
        "523a1d6f478c0b4e9b6a2d5e7c41a9f3 48000000 20000000",
        "000102030405060708090a0b0c0d0e0f 68000000 00000000",
    ];
    let table = hex::decode(table.concat().replace(' ', "")).unwrap();
    [&table, SGX_MANIFEST].concat()
}

/// Evidence whose report is for [`SERVICE_NONCE`] and this manifest.
pub fn evidence_for(manifest: &[u8]) -> Evidence {
    let mut evidence = Evidence::new();
    evidence.report.report_data = Sha512::digest([&SERVICE_NONCE, manifest].concat()).into();
    evidence
}

//! The TPM's two public keys, each as a service of the attestation protocol.
//!
//! The TPM makes them before the guest runs. So nothing that the guest sends can have shaped a
//! manifest, and a report on all services neither waits for the TPM nor fails with it.

use alloc::vec::Vec;

use snp::PAGE_SIZE;
use svsm_api::compartment::{Compartment, Stop};
use svsm_api::protocol::{Error, Service};
use svsm_api::services::Tick;

/// The GUID of each key's service in the byte order of EFI, and the tag that begins its manifest.
const SERVICES: [(&[u8; 16], &[u8]); 2] = [
    // The endorsement key, c476f1eb-0123-45a5-9641-b4e7dde5bfe3. COCONUT-SVSM gives it no tag, but
    // the type of an RSA key begins with a zero byte, as no tag does.
    (
        b"\xeb\xf1\x76\xc4\x23\x01\xa5\x45\x96\x41\xb4\xe7\xdd\xe5\xbf\xe3",
        b"",
    ),
    // The key that signs quotes of the PCRs, 3b9d6c1e-5f0a-4c83-a7d2-91e4b6f80c57.
    (
        b"\x1e\x6c\x9d\x3b\x0a\x5f\x83\x4c\xa7\xd2\x91\xe4\xb6\xf8\x0c\x57",
        b"NestedSGX AK v1\0",
    ),
];
/// The most bytes in a public area. The manifests of all services must fit in one page.
const MAX_PUBLIC_AREA: usize = 512;

/// The public area of a key, which is a TPMT_PUBLIC.
pub struct Key {
    guid: [u8; 16],
    manifest: Vec<u8>,
}

/// Runs a new TPM through its first two replies, which are its keys. If it gives no such replies, it
/// ends and has no keys.
pub fn make_keys<M: Tick>(
    monitor: &M,
    cpu: &mut M::Cpu,
    tpm: &mut impl Compartment<M::Cpu>,
) -> Vec<Key> {
    let (mut keys, mut page) = (Vec::new(), [0; PAGE_SIZE as usize]);
    while let Some(&(&guid, tag)) = SERVICES.get(keys.len()) {
        match tpm.run(cpu, &mut page) {
            Ok(length @ ..=MAX_PUBLIC_AREA) => {
                let manifest = [tag, &page[..length]].concat();
                keys.push(Key { guid, manifest });
            }
            Ok(_) => tpm.end(cpu, format_args!("the TPM's key is too long")),
            Err(Stop::Tick) => monitor.forget_tick(cpu),
            Err(Stop::Ended) => return Vec::new(),
        }
    }
    keys
}

impl<Cpu> Service<Cpu> for Key {
    fn guid(&self) -> [u8; 16] {
        self.guid
    }

    fn write_manifest(&self, _: &mut Cpu, room: &mut [u8]) -> Result<usize, Error> {
        room[..self.manifest.len()].copy_from_slice(&self.manifest);
        Ok(self.manifest.len())
    }
}

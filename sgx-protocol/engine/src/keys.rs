//! Key derivation. A key is the AES-256-CMAC of its dependencies under a root.

use aes::{Aes128, Aes256};
use cmac::{Cmac, KeyInit, Mac};
use sgx_isa::Keyname;
use zerocopy::{FromZeros, Immutable, IntoBytes};
use zeroize::{Zeroize, Zeroizing};

use crate::arch::TargetInfo;
use crate::platform::Platform;

/// The platform's security version. No key outlives a boot, so there is one.
pub const CPUSVN: [u8; 16] = [0; 16];

/// Everything that one of Intel's keys can depend on. Each kind of key fills in
/// some of the fields and leaves the others zero.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Dependencies {
    keyname: u16,
    keypolicy: u16,
    isvprodid: u16,
    isvsvn: u16,
    configsvn: u16,
    padding: [u8; 6],
    miscselect: u32,
    miscmask: u32,
    attributes: [u64; 2],
    attributemask: [u64; 2],
    cpusvn: [u8; 16],
    isvfamilyid: [u8; 16],
    isvextprodid: [u8; 16],
    mrenclave: [u8; 32],
    mrsigner: [u8; 32],
    keyid: [u8; 32],
    configid: [u8; 64],
}

pub struct Key(Zeroizing<[u8; 16]>);

impl Key {
    /// AES-128-CMAC, as in a report.
    pub fn mac(&self, data: &[u8]) -> [u8; 16] {
        let cmac = Cmac::<Aes128>::new((&*self.0).into());
        cmac.chain_update(data).finalize().into_bytes().into()
    }
}

/// The secrets of this boot.
pub struct Keys {
    report_root: Zeroizing<[u8; 32]>,
    /// The KEYID in every report. It is public.
    pub report_keyid: [u8; 32],
}

impl Keys {
    pub fn new(platform: &impl Platform) -> Self {
        let mut keys = Self {
            report_root: Zeroizing::default(),
            report_keyid: [0; 32],
        };
        platform.random(&mut *keys.report_root);
        platform.random(&mut keys.report_keyid);
        keys
    }

    /// The key with which `target` checks reports that carry `keyid`.
    pub fn report_key(&self, target: &TargetInfo, keyid: [u8; 32]) -> Key {
        let dependencies = Dependencies {
            keyname: Keyname::Report as u16,
            configsvn: target.configsvn,
            miscselect: target.miscselect,
            attributes: target.attributes,
            cpusvn: CPUSVN,
            mrenclave: target.measurement,
            keyid,
            configid: target.configid,
            ..Dependencies::new_zeroed()
        };
        derive(&self.report_root, &dependencies)
    }
}

fn derive(root: &[u8; 32], dependencies: &Dependencies) -> Key {
    let cmac = Cmac::<Aes256>::new(root.into()).chain_update(dependencies.as_bytes());
    let mut bytes = cmac.finalize().into_bytes();
    let key = Key(Zeroizing::new(bytes.into()));
    bytes.as_mut_slice().zeroize();
    key
}

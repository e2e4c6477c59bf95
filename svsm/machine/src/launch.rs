//! The pages that the host and the SNP firmware filled at launch. They are private and validated,
//! and nothing writes them afterwards, except to erase VMPCK0.

use snp::Page;
use snp::cpuid::CpuidTable;
use snp::message::Vmpck;
use snp::secrets::Secrets;
use spin::mutex::SpinMutex;
use svsm_core::image::{CPUID, MANIFEST, MEMORY_MAP, Manifest, SECRETS};
use zerocopy::FromBytes;
use zeroize::{Zeroize, Zeroizing};

use crate::page_tables::{self, IMAGE_OFFSET};

/// Guards the secrets page.
static SECRETS_LOCK: SpinMutex<()> = SpinMutex::new(());

fn page<T: FromBytes>(address: u64) -> &'static T {
    const { assert!(size_of::<T>() <= size_of::<Page>()) };
    // SAFETY: the callers name pages of the image, which are mapped read-only for good; any
    // bytes are a `T`.
    unsafe { &*((IMAGE_OFFSET + address) as *const T) }
}

/// The host's memory map. It is not measured.
pub fn memory_map() -> &'static Page {
    page(MEMORY_MAP)
}

fn with_secrets<T>(work: impl FnOnce(&mut Secrets) -> T) -> T {
    let _guard = SECRETS_LOCK.lock();
    // SAFETY: the page is validated and the monitor's own, only this function refers to it, and
    // the lock is held. Any bytes are a `Secrets`.
    work(unsafe { &mut *page_tables::direct(SECRETS).cast() })
}

/// A copy of the secrets page.
pub fn secrets() -> Secrets {
    with_secrets(|secrets| secrets.clone())
}

/// Moves VMPL0's key out of the secrets page, so that it has one user, who can erase it.
pub fn take_vmpck0() -> Option<Zeroizing<Vmpck>> {
    with_secrets(|secrets| {
        let key = Zeroizing::new(secrets.vmpck[0]);
        secrets.vmpck[0].zeroize();
        (*key != [0; 32]).then_some(key)
    })
}

/// The CPUID table. The firmware lets the host hide features, but not invent them.
pub fn cpuid() -> &'static CpuidTable {
    page(CPUID)
}

/// The measured description of OVMF.
pub fn manifest() -> &'static Manifest {
    page(MANIFEST)
}

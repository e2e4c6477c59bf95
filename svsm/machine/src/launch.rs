//! The pages that the host and the SNP firmware filled at launch. They are private and validated.
//! Nothing writes them afterwards, except to erase VMPCK0, VMPL0's key for messages to the
//! firmware.

use core::slice;

use snp::Page;
use snp::cpuid::CpuidTable;
use snp::message::Vmpck;
use snp::secrets::Secrets;
use spin::mutex::SpinMutex;
use svsm_core::image::{CPUID, MANIFEST, MEMORY_MAP, Manifest, SECRETS, Segment, Span};
use zerocopy::FromBytes;
use zeroize::{Zeroize, Zeroizing};

use crate::page_tables::{self, IMAGE_OFFSET};

/// Guards the secrets page.
static SECRETS_LOCK: SpinMutex<()> = SpinMutex::new(());

fn page<T: FromBytes>(address: u64) -> &'static T {
    const { assert!(size_of::<T>() <= size_of::<Page>()) };
    // SAFETY: every caller passes the address of a launch page other than the secrets page. Those
    // pages are aligned, permanently mapped at `IMAGE_OFFSET`, and never written. The assertion
    // above checks that a `T` fits in a page, and `FromBytes` makes any contents a valid `T`.
    unsafe { &*((IMAGE_OFFSET + address) as *const T) }
}

/// The host's memory map. It is not measured.
pub fn memory_map() -> &'static Page {
    page(MEMORY_MAP)
}

fn with_secrets<T>(work: impl FnOnce(&mut Secrets) -> T) -> T {
    let _guard = SECRETS_LOCK.lock();
    // SAFETY: the launch validated the page, and the map of all memory has it writable. Only this
    // function makes a reference to it, and holds `SECRETS_LOCK` meanwhile, so the reference is
    // exclusive. Any bytes are a valid `Secrets`.
    work(unsafe { &mut *page_tables::direct(SECRETS).cast() })
}

/// A copy of the secrets page.
pub fn secrets() -> Secrets {
    with_secrets(|secrets| secrets.clone())
}

/// Moves VMPCK0 out of the secrets page, so that the key has one owner, who can erase it. Returns
/// `None` if the key has been taken already.
pub fn take_vmpck0() -> Option<Zeroizing<Vmpck>> {
    with_secrets(|secrets| {
        let key = Zeroizing::new(secrets.vmpck[0]);
        secrets.vmpck[0].zeroize();
        (*key != [0; 32]).then_some(key)
    })
}

/// The CPUID table. The host supplies it, and the SNP firmware's check lets the host hide features
/// but not invent them.
pub fn cpuid() -> &'static CpuidTable {
    page(CPUID)
}

/// The measured description of OVMF and of the compartment's program.
pub fn manifest() -> &'static Manifest {
    page(MANIFEST)
}

/// The segments of the compartment's program, each with its measured contents.
pub fn program_segments() -> impl Iterator<Item = (&'static Segment, &'static [u8])> {
    manifest().program.segments.iter().map(with_contents)
}

/// The segments that are copied into OVMF's memory, each with its measured contents.
pub fn ovmf_segments() -> impl Iterator<Item = (&'static Segment, &'static [u8])> {
    manifest().program.for_ovmf.iter().map(with_contents)
}

/// `segment` must be one of the manifest's.
fn with_contents(segment: &Segment) -> (&Segment, &'static [u8]) {
    let Span { start, size } = segment.contents;
    // SAFETY: the manifest is measured, so the span is one that `svsm-pack` has filled with
    // pages of the image, or is empty. Those pages have the role `Monitor`, are permanently
    // mapped by `direct`, and are never written.
    let contents = unsafe { slice::from_raw_parts(page_tables::direct(start), size as usize) };
    (segment, contents)
}

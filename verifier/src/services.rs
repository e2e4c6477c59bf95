//! Reports that a guest gets from its monitor through the SVSM attestation protocol.
//!
//! The formats are those of `kernel/src/protocols/attest.rs` in COCONUT-SVSM, which follows chapter 7
//! of AMD's SVSM specification.

use sha2::{Digest, Sha512};
use snp::report::Report;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable};

use crate::{Hex, Link, Reason, Refusal};

/// The relying party's challenge. Its size is fixed, because nothing else in the hashed bytes shows
/// where the nonce ends and the manifest begins.
pub type Nonce = [u8; 64];

const SERVICES_MANIFEST: &str = "63849ebb-3d92-4670-a1ff-58f9c94b87bb";
/// The services whose manifests hold the vTPM's two keys.
pub(crate) const ENDORSEMENT_KEY: &str = "c476f1eb-0123-45a5-9641-b4e7dde5bfe3";
pub(crate) const ATTESTATION_KEY: &str = "3b9d6c1e-5f0a-4c83-a7d2-91e4b6f80c57";
/// The service whose manifest is the head of the protected log.
pub(crate) const LOG: &str = "9c2e7b14-6d35-4a8f-b1c0-5e83d7f24a69";
/// The service whose manifest is the status of the kernel lock.
pub(crate) const LOCK: &str = "5a7f30c8-e214-4d69-8b3e-c60d92a1f475";

/// An entry of a services manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    /// The service's GUID, in its written form and in lower case.
    pub guid: String,
    /// The service's own manifest, in a format that the service defines.
    pub manifest: Vec<u8>,
}

impl Service {
    /// The service's name, if this verifier knows its GUID.
    pub fn name(&self) -> Option<&'static str> {
        match self.guid.as_str() {
            "6f1d3a52-8c47-4e0b-9b6a-2d5e7c41a9f3" => Some("SGX"),
            ENDORSEMENT_KEY => Some("vTPM"),
            ATTESTATION_KEY => Some("vTPM attestation key"),
            LOG => Some("log"),
            LOCK => Some("kernel lock"),
            _ => None,
        }
    }
}

/// A GUID in the byte order of EFI. Its first three groups are little-endian, unlike those of a
/// GUID in a certificate table.
#[derive(FromBytes, Immutable)]
#[repr(C)]
struct Guid(U32, U16, U16, [u8; 2], [u8; 6]);

impl Guid {
    fn written(&self) -> String {
        let Self(a, b, c, d, e) = self;
        format!("{a:08x}-{b:04x}-{c:04x}-{}-{}", Hex(*d), Hex(*e))
    }
}

#[derive(FromBytes, Immutable)]
#[repr(C)]
struct Header {
    guid: Guid,
    length: U32,
    count: U32,
}

#[derive(FromBytes, Immutable)]
#[repr(C)]
struct Entry {
    guid: Guid,
    /// The offset of the service's manifest from the start of the header.
    offset: U32,
    length: U32,
}

/// Checks that the report was made for this nonce and this manifest.
pub(crate) fn check(report: &Report, nonce: &Nonce, manifest: &[u8]) -> Result<(), Refusal> {
    let hash = Sha512::new().chain_update(nonce).chain_update(manifest);
    let expected: [u8; 64] = hash.finalize().into();
    if report.report_data == expected {
        return Ok(());
    }
    let message = "the report's data is not the SHA-512 of this nonce and this manifest";
    let hint = "Give the nonce that went into `inblob`, and the raw bytes of the `manifestblob` \
        that came with this report.";
    let refusal = Refusal::new(Reason::ReportDataMismatch, Link::Report, message);
    Err(refusal
        .values(Hex(expected), Hex(report.report_data))
        .hint(hint))
}

/// The services that a manifest lists, if it is a well-formed services manifest.
pub(crate) fn list(manifest: &[u8]) -> Option<Vec<Service>> {
    let (header, rest) = Header::read_from_prefix(manifest).ok()?;
    if header.guid.written() != SERVICES_MANIFEST || header.length.get() as usize != manifest.len()
    {
        return None;
    }
    let count = header.count.get() as usize;
    let (entries, data) = <[Entry]>::ref_from_prefix_with_elems(rest, count).ok()?;
    // Each entry's bytes are copied, so overlapping entries could make the list far larger than the
    // manifest. Limit their total length to that of the data.
    let mut room = data.len();
    let service = |entry: &Entry| {
        let [offset, length] = [entry.offset, entry.length].map(|number| number.get() as usize);
        room = room.checked_sub(length)?;
        Some(Service {
            guid: entry.guid.written(),
            manifest: manifest.get(offset..)?.get(..length)?.into(),
        })
    };
    entries.iter().map(service).collect()
}

//! The formats of the protected log, which the monitor writes and a collector checks.
//!
//! A log is a sequence of records, each of which is a [`Header`] and a body. Every record extends a
//! hash chain: the new value is the SHA-256 digest of the old value, the header and the body. The
//! first value is the log's ID. See docs/reference/log-formats.md.

#![no_std]
#![forbid(unsafe_code)]

use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// The GUID of the log's service in the attestation protocol, 9c2e7b14-6d35-4a8f-b1c0-5e83d7f24a69,
/// in the byte order of EFI.
pub const GUID: [u8; 16] = *b"\x14\x7b\x2e\x9c\x35\x6d\x8f\x4a\xb1\xc0\x5e\x83\xd7\xf2\x4a\x69";
/// What every [`Head`] starts with.
pub const TAG: [u8; 16] = *b"NestedSGX log v1";
/// The most bytes in a record's body.
pub const MAX_BODY: usize = 16 << 10;
/// The [`Header::origin`] of a record that the guest has sent.
pub const FROM_GUEST: u16 = 1;
/// The [`Header::origin`] of one of the monitor's own records, whose body begins with a tag of 16 bytes.
pub const FROM_MONITOR: u16 = 2;

/// A SHA-256 digest.
pub type Digest = [u8; 32];
/// A P-384 public key, as an uncompressed point of SEC 1.
pub type Key = [u8; 97];

/// What the monitor puts before the body of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    /// How many records come before this one.
    pub number: U64,
    /// How many records the log had refused when it took this one.
    pub refused: U64,
    /// Who has written the body.
    pub origin: U16,
    /// The bytes in the body.
    pub length: U16,
}

/// A place between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Mark {
    /// How many records come before the place.
    pub records: U64,
    /// How many bytes those records have, with their headers.
    pub bytes: U64,
    /// The value of the hash chain after those records.
    pub chain: Digest,
}

/// The state of the log, which is its service's manifest. Until the log is opened, all but the tag
/// is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    /// Always [`TAG`].
    pub tag: [u8; 16],
    /// A random number, which tells this log from those of all other boots.
    pub id: Digest,
    /// How many bytes of records the monitor has room for.
    pub capacity: U64,
    /// How many records the log has refused.
    pub refused: U64,
    /// The place up to which the collector has released the records' space.
    pub released: Mark,
    /// The place after the last record.
    pub end: Mark,
    /// The key that signs a [`Release`].
    pub key: Key,
}

impl Head {
    pub fn is_open(&self) -> bool {
        self.key != [0; _]
    }
}

/// A collector's permission to reuse the space of the records before a mark.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Release {
    pub mark: Mark,
    /// ECDSA with SHA-384 over [`Self::message`]: R and then S, both big-endian.
    pub signature: [u8; 96],
}

impl Release {
    /// What a collector signs to release the log with this `id` up to `mark`.
    pub fn message(id: Digest, mark: Mark) -> [u8; 96] {
        #[derive(IntoBytes)]
        #[repr(C)]
        struct Message([u8; 16], Digest, Mark);

        transmute!(Message(*b"NestedSGX free 1", id, mark))
    }
}

snp::assert_layout!(Header, 20, origin @ 16);
snp::assert_layout!(Head, 257, capacity @ 48, released @ 64, end @ 112, key @ 160);
snp::assert_layout!(Release, 144, signature @ 48);

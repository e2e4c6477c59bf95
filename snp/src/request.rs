//! What a guest can ask of the firmware, and the answers.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::report::Report;
use crate::tcb::TcbVersion;

/// The firmware's verdict on a message, or on the request in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    /// Done.
    pub const SUCCESS: Self = Self(0);
    /// The message is not authentic.
    pub const BAD_MEASUREMENT: Self = Self(0x0B);
    /// A field has a value that the requester may not use.
    pub const INVALID_PARAM: Self = Self(0x16);
    /// The message is not the next in sequence.
    pub const AEAD_OFLOW: Self = Self(0x1D);
    /// The chip does not have the selected key.
    pub const INVALID_KEY: Self = Self(0x27);
}

/// The second exit information of a guest request, if the host did not pass it on.
/// Otherwise that field holds the message's [`Status`].
pub mod host_error {
    /// The buffer for certificates is too short. RBX has the pages needed.
    pub const SHORT_BUFFER: u64 = 1 << 32;
    /// The guest is to send the very same message again later.
    pub const THROTTLED: u64 = 2 << 32;
}

/// Asks for an attestation report.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ReportRequest {
    /// For the report to carry.
    pub report_data: [u8; 64],
    /// The level that the report is to name: the requester's or a less privileged one.
    pub vmpl: u32,
    /// The signer: 0 for a VLEK if there is one and else the VCEK, 1 the VCEK, 2 a VLEK.
    pub key_select: u32,
    /// Zeros.
    pub reserved: [u8; 24],
}

impl ReportRequest {
    /// Its message type.
    pub const KIND: u8 = 5;
}

/// Answers a [`ReportRequest`].
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ReportReply {
    /// Unless this is success, the rest means nothing.
    pub status: Status,
    /// The size of the report.
    pub size: u32,
    /// Zeros.
    pub reserved: [u8; 24],
    /// The report.
    pub report: Report,
}

bitflags::bitflags! {
    /// What a guest can choose to have mixed into a key.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFields: u64 {
        /// The guest policy.
        const POLICY = 1 << 0;
        /// The ID block's image ID.
        const IMAGE_ID = 1 << 1;
        /// The ID block's family ID.
        const FAMILY_ID = 1 << 2;
        /// The launch digest.
        const MEASUREMENT = 1 << 3;
        /// [`KeyRequest::guest_svn`].
        const GUEST_SVN = 1 << 4;
        /// [`KeyRequest::tcb`].
        const TCB = 1 << 5;
        /// The mitigation vector, which follows a request of version 2.
        const MITIGATIONS = 1 << 6;
    }
}

/// Asks for a derived key.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KeyRequest {
    /// Bit 0 chooses the launch's own root, the VMRK, over the chip's. Bits 2:1 are as
    /// [`ReportRequest::key_select`].
    pub root_select: u32,
    /// Zero.
    pub reserved: u32,
    /// See [`KeyFields`].
    pub fields: u64,
    /// Always mixed in: the requester's level or a less privileged one.
    pub vmpl: u32,
    /// At most the ID block's.
    pub guest_svn: u32,
    /// At most the committed TCB, in every component.
    pub tcb: TcbVersion,
}

impl KeyRequest {
    /// Its message type.
    pub const KIND: u8 = 3;
}

/// Answers a [`KeyRequest`].
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KeyReply {
    /// Unless this is success, the rest means nothing.
    pub status: Status,
    /// Zeros.
    pub reserved: [u8; 28],
    /// The key.
    pub key: [u8; 32],
}

crate::assert_layout!(ReportRequest, 0x60, vmpl @ 0x40, key_select @ 0x44);
crate::assert_layout!(ReportReply, 0x4C0, size @ 0x4, report @ 0x20);
crate::assert_layout!(KeyRequest, 0x20, fields @ 0x8, vmpl @ 0x10, guest_svn @ 0x14, tcb @ 0x18);
crate::assert_layout!(KeyReply, 0x40, key @ 0x20);

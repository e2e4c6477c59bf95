//! The attestation report.

use core::mem::offset_of;

use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::id_block::Signature;
use crate::tcb::TcbVersion;

bitflags! {
    /// The flags of a guest policy. Its low 16 bits are the oldest firmware allowed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct GuestPolicy: u64 {
        /// The host may run with simultaneous multithreading.
        const SMT = 1 << 16;
        /// Reserved, and must be set.
        const RESERVED_ONE = 1 << 17;
        /// A migration agent may export the guest.
        const MIGRATION_AGENT = 1 << 18;
        /// The host may read and write the guest's memory.
        const DEBUG = 1 << 19;
    }

    /// What the firmware found on the platform.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PlatformInfo: u64 {
        /// Simultaneous multithreading is on.
        const SMT = 1 << 0;
        /// The firmware has checked that no two addresses reach the same DRAM.
        const ALIAS_CHECK_COMPLETE = 1 << 5;
    }
}

/// The kind of key that signs a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signer {
    /// The chip's own key for one TCB.
    Vcek,
    /// A key that AMD issued to a cloud provider for one TCB.
    Vlek,
}

impl Signer {
    /// AMD's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vcek => "VCEK",
            Self::Vlek => "VLEK",
        }
    }
}

/// A processor's CPUID signature, extended fields included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Processor {
    /// The family.
    pub family: u8,
    /// The model.
    pub model: u8,
    /// The stepping.
    pub stepping: u8,
}

/// The version of the SNP firmware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct FirmwareVersion {
    /// The build.
    pub build: u8,
    /// The minor version.
    pub minor: u8,
    /// The major version.
    pub major: u8,
    _reserved: u8,
}

impl FirmwareVersion {
    /// The version `major.minor.build`.
    pub const fn new(major: u8, minor: u8, build: u8) -> Self {
        Self {
            build,
            minor,
            major,
            _reserved: 0,
        }
    }
}

/// An attestation report of versions 2 to 5. It keeps reserved bytes as they
/// came, since the signature covers them and later firmware uses them.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Report {
    /// The layout's version.
    pub version: u32,
    /// From the ID block.
    pub guest_svn: u32,
    /// See [`GuestPolicy`].
    pub policy: u64,
    /// From the ID block.
    pub family_id: [u8; 16],
    /// From the ID block.
    pub image_id: [u8; 16],
    /// The level named in the request: the requester's or a less privileged one.
    pub vmpl: u32,
    /// [`ECDSA_P384_SHA384`](crate::id_block::ECDSA_P384_SHA384).
    pub signature_algorithm: u32,
    /// The TCB that runs now.
    pub current_tcb: TcbVersion,
    /// See [`PlatformInfo`].
    pub platform_info: u64,
    /// Bit 0 says that there is an author key; bits 4:2 name the [`Signer`].
    pub key_info: u32,
    _reserved0: u32,
    /// Chosen by the requester.
    pub report_data: [u8; 64],
    /// The launch digest.
    pub measurement: [u8; 48],
    /// Chosen by the host at launch.
    pub host_data: [u8; 32],
    /// The digest of the ID key, or zeros.
    pub id_key_digest: [u8; 48],
    /// The digest of the author key, or zeros.
    pub author_key_digest: [u8; 48],
    /// Random for each launch.
    pub report_id: [u8; 32],
    /// The migration agent's report ID, or all ones.
    pub migration_agent_id: [u8; 32],
    /// The TCB of the key that signs this report.
    pub reported_tcb: TcbVersion,
    /// From version 3 on.
    pub processor: Processor,
    _reserved1: [u8; 21],
    /// Zeros if the host masks it.
    pub chip_id: [u8; 64],
    /// The oldest TCB to which the host can go back.
    pub committed_tcb: TcbVersion,
    /// The firmware that runs now.
    pub current_firmware: FirmwareVersion,
    /// The oldest firmware to which the host can go back.
    pub committed_firmware: FirmwareVersion,
    /// The TCB at launch.
    pub launch_tcb: TcbVersion,
    /// From version 5 on, the mitigations in force at launch.
    pub launch_mitigations: u64,
    /// From version 5 on, the mitigations in force now.
    pub current_mitigations: u64,
    _reserved2: [u8; 0x98],
    /// Over [`Report::signed_bytes`].
    pub signature: Signature,
}

impl Report {
    /// Its size in bytes.
    pub const SIZE: usize = size_of::<Self>();

    /// All that comes before the signature.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.as_bytes()[..offset_of!(Self, signature)]
    }

    /// The flags of the guest policy.
    pub fn guest_policy(&self) -> GuestPolicy {
        GuestPolicy::from_bits_retain(self.policy)
    }

    /// The kind of key that signed, unless the report is unsigned or the kind unknown.
    pub fn signer(&self) -> Option<Signer> {
        match self.key_info >> 2 & 7 {
            0 => Some(Signer::Vcek),
            1 => Some(Signer::Vlek),
            _ => None,
        }
    }

    /// The digest of the ID key, if the image was signed.
    pub fn id_key(&self) -> Option<[u8; 48]> {
        Some(self.id_key_digest).filter(|digest| *digest != [0; 48])
    }

    /// The digest of the author key, if one signed the ID key.
    pub fn author_key(&self) -> Option<[u8; 48]> {
        Some(self.author_key_digest).filter(|digest| self.key_info & 1 != 0 || *digest != [0; 48])
    }

    /// The processor, if this version names it.
    pub fn cpuid(&self) -> Option<Processor> {
        (self.version >= 3).then_some(self.processor)
    }

    /// The mitigations at launch and now, if this version has them.
    pub fn mitigations(&self) -> Option<[u64; 2]> {
        (self.version >= 5).then_some([self.launch_mitigations, self.current_mitigations])
    }
}

crate::assert_layout!(
    Report, 0x4A0,
    policy @ 0x8, vmpl @ 0x30, current_tcb @ 0x38, key_info @ 0x48, report_data @ 0x50,
    measurement @ 0x90, host_data @ 0xC0, id_key_digest @ 0xE0, author_key_digest @ 0x110,
    report_id @ 0x140, reported_tcb @ 0x180, processor @ 0x188, chip_id @ 0x1A0,
    committed_tcb @ 0x1E0, launch_tcb @ 0x1F0, launch_mitigations @ 0x1F8, signature @ 0x2A0,
);

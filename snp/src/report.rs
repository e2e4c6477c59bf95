//! The attestation report, in which the firmware vouches for a guest and its platform. This is the
//! ATTESTATION_REPORT structure of the SEV-SNP firmware ABI.

use core::mem::offset_of;

use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::signature::Signature;
use crate::tcb::TcbVersion;

bitflags! {
    /// The flags of a guest policy, which is fixed at launch and limits what the host may do. The
    /// policy's low 16 bits are not flags: they give the oldest firmware ABI version allowed.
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
    /// A key that is unique to one chip and one TCB version.
    Vcek,
    /// A key that AMD issued to a cloud provider for one TCB version.
    Vlek,
}

impl Signer {
    /// AMD's abbreviation for this kind of key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vcek => "VCEK",
            Self::Vlek => "VLEK",
        }
    }
}

/// A processor's family, model and stepping. The family and model include CPUID's extended fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Processor {
    pub family: u8,
    pub model: u8,
    pub stepping: u8,
}

/// The version of the SNP firmware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct FirmwareVersion {
    pub build: u8,
    pub minor: u8,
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

/// An attestation report of versions 2 to 5. Reserved bytes are kept as they were received, since
/// the signature covers them and later firmware uses them.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Report {
    /// The layout's version.
    pub version: u32,
    /// The image's security version, from the ID block.
    pub guest_svn: u32,
    /// The guest policy, whose flags are [`GuestPolicy`].
    pub policy: u64,
    /// The owner's name for a line of images, from the ID block.
    pub family_id: [u8; 16],
    /// The owner's name for this image, from the ID block.
    pub image_id: [u8; 16],
    /// The VMPL that the request named. A requester can name its own VMPL or a less privileged one,
    /// so only code at VMPL0 can get a report with 0 here.
    pub vmpl: u32,
    /// The algorithm of `signature`, normally
    /// [`ECDSA_P384_SHA384`](crate::signature::ECDSA_P384_SHA384).
    pub signature_algorithm: u32,
    /// The version of the TCB that is running now.
    pub current_tcb: TcbVersion,
    /// The platform's configuration, as [`PlatformInfo`] flags.
    pub platform_info: u64,
    /// Bit 0 says that there is an author key; bits 4:2 name the [`Signer`].
    pub key_info: u32,
    _reserved0: u32,
    /// The data that the requester supplied, such as a nonce or the digest of a key.
    pub report_data: [u8; 64],
    /// The launch digest.
    pub measurement: [u8; 48],
    /// Data that the host supplied at launch.
    pub host_data: [u8; 32],
    /// The digest of the ID key, or zeros if the image has no ID block.
    pub id_key_digest: [u8; 48],
    /// The digest of the author key, or zeros if there is none.
    pub author_key_digest: [u8; 48],
    /// An ID that the firmware chooses at random for each launch.
    pub report_id: [u8; 32],
    /// The migration agent's report ID, or all ones if the guest has no migration agent.
    pub migration_agent_id: [u8; 32],
    /// The TCB version from which the key that signs this report was derived.
    pub reported_tcb: TcbVersion,
    /// The processor's model. Reports before version 3 lack it; see [`Report::cpuid`].
    pub processor: Processor,
    _reserved1: [u8; 21],
    /// The chip's unique ID, or zeros if the host masks it.
    pub chip_id: [u8; 64],
    /// The oldest TCB version to which the host can roll back.
    pub committed_tcb: TcbVersion,
    /// The version of the firmware that is running now.
    pub current_firmware: FirmwareVersion,
    /// The oldest firmware version to which the host can roll back.
    pub committed_firmware: FirmwareVersion,
    /// The TCB version that was running when the guest was launched.
    pub launch_tcb: TcbVersion,
    /// From version 5 on, the mitigations in force at launch.
    pub launch_mitigations: u64,
    /// From version 5 on, the mitigations in force now.
    pub current_mitigations: u64,
    _reserved2: [u8; 0x98],
    /// The VCEK's or VLEK's signature over [`Report::signed_bytes`].
    pub signature: Signature,
}

impl Report {
    pub const SIZE: usize = size_of::<Self>();

    /// The bytes that the signature covers, which are all those before it.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.as_bytes()[..offset_of!(Self, signature)]
    }

    /// The flags of the guest policy.
    pub fn guest_policy(&self) -> GuestPolicy {
        GuestPolicy::from_bits_retain(self.policy)
    }

    /// The kind of key that signed the report, or `None` if the report is unsigned or the kind is
    /// unknown.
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

    /// The processor's model, or `None` for a report older than version 3.
    pub fn cpuid(&self) -> Option<Processor> {
        (self.version >= 3).then_some(self.processor)
    }

    /// The mitigations in force at launch and now, or `None` for a report older than version 5.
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

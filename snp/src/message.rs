//! The guest messages of the SEV-SNP firmware ABI, which carry [requests](crate::request) and their
//! replies. The host relays them, so they are encrypted and authenticated with AES-256-GCM.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// A VM platform communication key (VMPCK), which one VMPL shares with the firmware.
pub type Vmpck = [u8; 32];

const AES_256_GCM: u8 = 1;
const HEADER_VERSION: u8 = 1;
const HEADER_SIZE: u16 = 0x60;
const MAX_PAYLOAD: usize = 4000;

/// The header fields that identify a message. Trust them only after [`Message::open`] has
/// succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The sequence number, which is odd for a request and even for a reply. It is also the AES-GCM
    /// nonce, so sealing two different messages with the same key and number breaks the encryption.
    pub sequence: u64,
    /// The payload's type.
    pub kind: u8,
    /// The version of the payload's layout.
    pub version: u8,
    /// The number of the VMPL whose key seals the message.
    pub vmpck: u8,
}

impl Envelope {
    /// The envelope of the answer to this request.
    pub fn reply(self) -> Self {
        Self {
            sequence: self.sequence + 1,
            kind: self.kind + 1,
            ..self
        }
    }
}

/// Why [`Message::open`] refused a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The header names another algorithm or layout, or more payload than a page holds.
    Header,
    /// The authentication tag is wrong: the message was changed, or was sealed with another key.
    Tag,
}

/// The part of the header that AES-GCM authenticates as associated data.
#[derive(Clone, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Associated {
    algorithm: u8,
    header_version: u8,
    header_size: u16,
    kind: u8,
    version: u8,
    size: u16,
    _reserved0: u32,
    vmpck: u8,
    _reserved1: [u8; 35],
}

/// A page with one message.
#[derive(Clone, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Message {
    tag: [u8; 16],
    _rest_of_tag: [u8; 16],
    sequence: u64,
    _reserved: u64,
    associated: Associated,
    payload: [u8; MAX_PAYLOAD],
}

crate::assert_layout!(Associated, 0x30, kind @ 0x4, size @ 0x6, vmpck @ 0xC);
crate::assert_layout!(Message, 0x1000, sequence @ 0x20, associated @ 0x30, payload @ 0x60);

impl Message {
    /// Encrypts and authenticates a payload. The caller must not reuse a sequence number with
    /// `key`.
    pub fn seal<T: IntoBytes + Immutable>(key: &Vmpck, envelope: Envelope, payload: &T) -> Self {
        const { assert!(size_of::<T>() <= MAX_PAYLOAD) };
        let mut message = Self::new_zeroed();
        message.sequence = envelope.sequence;
        message.associated = Associated {
            algorithm: AES_256_GCM,
            header_version: HEADER_VERSION,
            header_size: HEADER_SIZE,
            kind: envelope.kind,
            version: envelope.version,
            size: size_of::<T>() as u16,
            vmpck: envelope.vmpck,
            ..Associated::new_zeroed()
        };
        let iv = message.iv();
        let text = &mut message.payload[..size_of::<T>()];
        text.copy_from_slice(payload.as_bytes());
        message.tag = Aes256Gcm::new(key.into())
            .encrypt_inout_detached(&iv.into(), message.associated.as_bytes(), text.into())
            .expect("a page is within the limits of GCM")
            .into();
        message
    }

    pub fn envelope(&self) -> Envelope {
        Envelope {
            sequence: self.sequence,
            kind: self.associated.kind,
            version: self.associated.version,
            vmpck: self.associated.vmpck,
        }
    }

    /// Checks the tag, decrypts the payload in place and returns it.
    pub fn open(&mut self, key: &Vmpck) -> Result<&[u8], Unreadable> {
        let (iv, header) = (self.iv(), &self.associated);
        let known = (header.algorithm, header.header_version, header.header_size)
            == (AES_256_GCM, HEADER_VERSION, HEADER_SIZE);
        let text = self.payload.get_mut(..header.size.into());
        let text = text.filter(|_| known).ok_or(Unreadable::Header)?;
        Aes256Gcm::new(key.into())
            .decrypt_inout_detached(
                &iv.into(),
                header.as_bytes(),
                (&mut *text).into(),
                &self.tag.into(),
            )
            .map_err(|_| Unreadable::Tag)?;
        Ok(text)
    }

    fn iv(&self) -> [u8; 12] {
        let mut iv = [0; 12];
        iv[..8].copy_from_slice(&self.sequence.to_le_bytes());
        iv
    }
}
